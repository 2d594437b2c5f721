"""A made-up LLM decode run: one 8-chip layer, repeated, with a head, a tail and noise.

It runs eagerly once, is captured, and is replayed once, as tt_transformers' demo does.
Settings come from the environment:

    DECODER_LAYER   ops CSV of one layer (default: a made-up layer)
    DECODER_LAYERS  number of layers (4)
    DECODER_SEED    seed of the 0.7% noise (1)
    DECODER_SLOWER  POSITION:FACTOR, to scale that op in every layer (positions count from 0)
    DECODER_EXTRA   POSITION, to put one more op there in every layer
"""

import os
import random
from pathlib import Path

import recorded_card as card

MADE_UP_LAYER = {"LayerNorm": 40, "Matmul": 260, "SDPA": 900, "AllGatherAsync": 120, "BinaryNg": 9}
CHIPS = range(8)
NOISE = 0.007
EAGER_GAP_NS = 40_000
REPLAY_GAP_NS = 700


def on_every_chip(name: str, kernel_ns: int) -> card.Op:
    shared = {"DEVICE ARCH": "blackhole", "AVAILABLE WORKER CORE COUNT": "110"}
    return [{**card.op(name, kernel_ns, chip=chip)[0], **shared} for chip in CHIPS]


def scaled(op: card.Op, factor: float) -> card.Op:
    return [{**row, card.KERNEL: str(round(int(row[card.KERNEL]) * factor))} for row in op]


def one_pass(model: list[card.Op], gap_ns: int, rng: random.Random) -> list[card.Op]:
    def noisy(value: int) -> str:
        return str(round(value * rng.gauss(1, NOISE)))

    return [
        [{**row, card.KERNEL: noisy(int(row[card.KERNEL])), card.GAP: noisy(gap_ns)} for row in op]
        for op in model
    ]


def test_decode() -> None:
    setting = os.environ.get
    layer = [on_every_chip(f"{op}DeviceOperation", 1000 * us) for op, us in MADE_UP_LAYER.items()]
    if recorded := setting("DECODER_LAYER"):
        layer = card.recorded(Path(recorded))
    lm_head = [op for op in layer if op[0]["OP CODE"].startswith("Matmul")][-1]
    if slower := setting("DECODER_SLOWER"):
        position, factor = slower.split(":")
        layer[int(position)] = scaled(layer[int(position)], float(factor))
    if extra := setting("DECODER_EXTRA"):
        layer.insert(int(extra), on_every_chip("CopyDeviceOperation", 90_000))
    head = [
        on_every_chip("EmbeddingsDeviceOperation", 12_000),
        on_every_chip("TilizeDeviceOperation", 6_000),
    ]
    tail = [
        on_every_chip("LayerNormDeviceOperation", 30_000),
        lm_head,
        on_every_chip("ArgMaxDeviceOperation", 70_000),
    ]
    model = head + layer * int(setting("DECODER_LAYERS", "4")) + tail

    rng = random.Random(int(setting("DECODER_SEED", "1")))
    card.run(*one_pass(model, EAGER_GAP_NS, rng))
    trace = card.capture(model)
    card.replay(trace, one_pass(model, REPLAY_GAP_NS, rng))
