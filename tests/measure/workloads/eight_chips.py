"""Each test's ops follow a signpost of its name."""

from contextlib import contextmanager

import ttnn
from on_mock import empty, signpost


@contextmanager
def opened(title, shape, fabric, **more):
    ttnn.set_fabric_config(fabric)
    with ttnn.create_mesh_device(ttnn.MeshShape(*shape), l1_small_size=32768, **more) as mesh:
        signpost(title)
        yield mesh
    ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)


with opened("ring", (1, 8), ttnn.FabricConfig.FABRIC_1D_RING) as mesh:
    x = ttnn.relu(empty(mesh, 1, 1, 256, 2048))
    cores = ttnn.num_cores_to_corerangeset(64, ttnn.CoreCoord(8, 8))
    flags = [ttnn.create_global_semaphore(mesh, cores, 0) for _ in range(3)]
    ring = {"dim": 3, "num_links": 1, "topology": ttnn.Topology.Ring}
    ttnn.all_gather(x, 3)
    ttnn.reduce_scatter(empty(mesh, 1, 1, 32, 2048), 3)
    ttnn.experimental.all_gather_async(x, multi_device_global_semaphore=flags[:2], **ring)
    ttnn.experimental.reduce_scatter_minimal_async(x, multi_device_global_semaphore=flags, **ring)

workers = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)
with opened("line", (2, 4), ttnn.FabricConfig.FABRIC_1D, dispatch_core_config=workers) as mesh:
    x = ttnn.relu(empty(mesh, 1, 1, 256, 2048))
    ttnn.all_gather(x, 3, cluster_axis=1)
    ttnn.reduce_scatter(x, 3, cluster_axis=1)
    ttnn.all_broadcast(x, cluster_axis=1)

with opened("halves", (2, 4), ttnn.FabricConfig.DISABLED) as mesh:
    halves = [
        ttnn.relu(empty(half, 64, 64)) for half in mesh.create_submeshes(ttnn.MeshShape(1, 4))
    ]
    for half in halves:
        ttnn.neg(ttnn.reshape(half, [2, 32, 64]))
