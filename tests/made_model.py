"""Made-up nights of made-up models, as traces."""

import random
from datetime import timedelta

import made
from made import NEW_YEAR, commit, matmul, op, tensor


def block(width):
    """The second and third matmul are one op in shapes and settings."""
    x = [tensor(32, width)]
    return [
        op("LayerNormDeviceOperation", 9_000, inputs=x, outputs=x),
        matmul(32, width, 3 * width, 61_000, attributes={"in0_block_w": 4}),
        op("SDPAOperation", 40_000, inputs=x, outputs=x),
        op("BinaryNgDeviceOperation", 4_000, inputs=x * 2, outputs=x),
        matmul(32, width, 4 * width, 80_000),
        matmul(32, width, 4 * width, 120_000),
        op("UnaryDeviceOperation", 3_000, inputs=[tensor(32, 4 * width)]),
        matmul(32, 4 * width, width, 95_000),
    ]


def model(width=1024, layers=4, edit=lambda ops, layer: ops):
    """`edit` gives a layer's ops, from those of `block` and its number."""
    head = [op("EmbeddingsDeviceOperation", 7_000, inputs=[tensor(1, 32)])]
    tail = [matmul(32, width, 32000, 300_000), op("ArgMaxDeviceOperation", 50_000)]
    return [*head, *(one for n in range(layers) for one in edit(block(width), n)), *tail]


def slowed(ops, index, factor):
    times = {chip: round(ns * factor) for chip, ns in ops[index]["times"].items()}
    return [*ops[:index], ops[index] | {"times": times}, *ops[index + 1 :]]


def inserted(ops, index, new):
    return [*ops[:index], new, *ops[index:]]


def flags(day, workload, start=NEW_YEAR):
    """Of `history import`, for that night."""
    time = f"{start + timedelta(day):%Y-%m-%dT%H:%M:%S}"
    return "--workload", workload, "--commit", commit(day), "--time", time, "--testbed", "n150"


def trace(path, ops, seed, noise=0.004):
    return made.write(path, made.eager(*made.noisy(ops, random.Random(str(seed)), noise)))
