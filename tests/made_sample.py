"""Made-up `Sample`s whose layers are given, so that no search decides where they are."""

from dataclasses import replace
from itertools import accumulate
from types import SimpleNamespace

import polars as pl

from tenspeed.compare.sample import Sample
from tenspeed.formats.targets import GAP, KERNEL, SKEW
from tenspeed.ops.description import CELL_END, Description
from tenspeed.trace.layers import Stack


def described(letter):
    """A capital has the small letter's name, and another shape."""
    cells = CELL_END.join(["1", "1", "32", str(ord(letter)), "TILE", "BFLOAT16", "DRAM"])
    return Description(letter.lower(), "tt_dnn_device", "", "", cells, cells, ord(letter))


def sample(model, times=None, *, gap=0, chips=1, numbered=True, **fields):
    """`model` is a head, layers and a tail, as in "h ab ab t", or one word for no layers.

    An op is a letter, and takes 1,000 ns unless `times` has it. A `_` is a call whose row is lost.
    """
    words = model.replace("_", "").split(" ")
    text = "".join(words)
    numbers = [n for n, c in enumerate(model.replace(" ", ""), 1) if c != "_"]
    letters = sorted(set(text))
    ops = pl.DataFrame(
        {
            "name": [*text.lower()],
            "desc": [*map(letters.index, text)],
            "signature": [*map(ord, text)],
            "name_key": [*map(ord, text.lower())],
            "call": pl.Series(numbers if numbered else [None] * len(text), dtype=pl.Int64),
            "chips": chips,
        }
    ).with_columns(id=pl.row_index(), category=0, cores=64, collective=False, place=None)
    calls = pl.DataFrame({KERNEL: [float((times or {}).get(c, 1000)) for c in text]})
    calls = calls.with_columns(
        at=pl.int_range(pl.len()), partial=False, **{GAP: float(gap), SKEW: 0.0}
    )
    chip = SimpleNamespace(arch="wormhole", cores=64)
    stack = Stack.of([*accumulate(map(len, words[:-1]))], words[1:-1])
    about = "run", chip, 1, 1, "warm", "pass 1", stack, ()
    made = Sample(*about, ops, calls, [*map(described, letters)], frozenset())
    return replace(made, **fields)
