import numpy
import ttnn


def upload(rows, columns):
    zeros = numpy.zeros((rows, columns), "f")
    return ttnn.to_device(ttnn.Tensor(zeros, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT), device)


def forward(x):
    hidden = ttnn.linear(x, weight, memory_config=ttnn.L1_MEMORY_CONFIG)
    return ttnn.relu(hidden, memory_config=ttnn.DRAM_MEMORY_CONFIG)


device = ttnn.open_device(device_id=0)
x, weight = upload(64, 128), upload(128, 256)
forward(x)
trace = ttnn.begin_trace_capture(device)
y = forward(x)
ttnn.end_trace_capture(device, trace)
ttnn.tracy_message("`TT_SIGNPOST: start`")
ttnn.execute_trace(device, trace)
ttnn.tracy_message("`TT_SIGNPOST: stop`")
ttnn.from_device(y)
ttnn.close_device(device)
