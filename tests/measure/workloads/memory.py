"""Notes what ttnn's allocator says after each step, and with `bare` what its graph shows."""

import json
import sys
from pathlib import Path

import ttnn
from on_mock import L1, ROWS, conv, empty, signpost

device = ttnn.open_device(device_id=0, l1_small_size=32768)
seen, is_bare = {}, "bare" in sys.argv
tiny = empty(device, 32, 32)


def look(title):
    """The signpost is followed by an op that allocates nothing."""
    views = [ttnn.get_memory_view(device, kind) for kind in (L1.buffer_type, ttnn.BufferType.DRAM)]
    signpost(title)
    ttnn.abs(tiny, output_tensor=tiny)
    seen[title] = [[view.total_bytes_allocated_per_bank, view.block_table] for view in views]


if is_bare:
    ttnn._ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NORMAL)
x = ttnn.relu(empty(device, 1, 1, 512, 1024), memory_config=L1)
look("dropped input")
view = ttnn.reshape(x, [2, 256, 1024])
del x
look("view alone")
y = ttnn.add(view, view)
ttnn.deallocate(view)
look("deallocated view")
y = ttnn.reallocate(y)
y = ttnn.reallocate(y)  # which now stays where it is
look("reallocated")
ttnn.add_(y, y)
look("in place")
shards = ttnn.create_sharded_memory_config(
    [512, 1024], ttnn.CoreGrid(x=4, y=2), ttnn.ShardStrategy.HEIGHT
)
z = ttnn.to_memory_config(y, shards)
flat = ttnn.reshape(z, [1, 1, 512, 1024])
look("sharded view")
product = ttnn.layer_norm(y @ empty(device, 1024, 256))
del z, flat
look("matmul")
image = ttnn.to_memory_config(empty(device, 1, 1, 1024, 32, layout=ROWS), L1)
features = conv(device, image, deallocate_activation=True, reallocate_halo_output=True)
look("conv")
pooled = ttnn.max_pool2d(
    features, 1, 8, 64, 64, [2, 2], [2, 2], [0, 0], [1, 1], deallocate_input=True
)
joined = ttnn.concat([product] * 70, 0, memory_config=ttnn.DRAM_MEMORY_CONFIG)
look("pool and concat")
for _ in range(5):  # until it is recorded from memory
    before = ttnn.add(product, product, memory_config=L1)
    parts = ttnn.split(ttnn.concat([before, product], 2), 256, 2)
    product = ttnn.mean(ttnn.add_(*parts), 0, keepdim=True) * product
look("repeated")
del before, parts
del y, product, pooled, joined, features, image
look("all dropped")
if is_bare:
    nodes = [node["params"] or {} for node in ttnn._ttnn.graph.end_graph_capture()]
    seen["ops"] = [node["name"] for node in nodes if "program_factory_type" in node]
Path(sys.argv[1]).write_text(json.dumps(seen))
