"""A rough time for an op that was never measured. It serves to rank ops, and never gates.

An op's estimate is the sum of a few terms, such as its DRAM time at peak and its tiles for each
core, each times a weight. A weight is the product of three factors: one for all ops, one for the
op's family, and one for the op by name. An op or a family that no real trace has keeps the broader
factors. `benchmarks/estimate.py` fits them, and measures the error with each model left out.
"""

import json
import math
from functools import cache
from importlib.resources import files
from typing import Any

from tenspeed.cost.floor import Floor, l1_bytes
from tenspeed.cost.work import Work
from tenspeed.hardware import TILE, Board
from tenspeed.ops.description import Description
from tenspeed.ops.family import Family
from tenspeed.ops.names import lasting_name

TERMS = (
    *("start", "dram", "flop", "link", "tiles", "scores"),
    *("rows", "narrow_rows", "refolded_tiles", "refolded_rows", "filled"),
)
_TILE_BYTES = 2 * TILE**2  # in BFLOAT16
_NARROW_BYTES = 64  # a shorter row costs a transfer as long as this one's
_MOST_NS = 1e12  # 17 minutes; the longest plan of such ops still sums within 64 bits


def terms_of(op: Description, work: Work, floor: Floor, board: Board, cores: int) -> list[float]:
    """The value of each of `TERMS` on `cores` cores: a time in ns, or a count over the GHz."""
    tensors = [
        (part.tensor, part.share) for part in (*work.reads, *work.writes) if part.tensor.shape
    ]
    tiles = l1_bytes(work) / _TILE_BYTES
    per_core = 1 / max(1, min(cores, tiles)) / board.ghz
    # An interleaved row-major tensor moves a row at a time.
    rows = [
        (math.prod(tensor.padded_shape[:3]) * share, tensor)
        for tensor, share in tensors
        if tensor.layout == "ROW_MAJOR" and not tensor.sharded
    ]
    narrow = [n for n, tensor in rows if (tensor.bytes or 0) < _NARROW_BYTES * n]
    # Changing the last two dimensions breaks up every tile or row.
    refolds = (op.is_reshape or op.is_transpose) and len({t.shape[2:] for t, _ in tensors}) > 1
    peak = board.core_flop_per_ns(op.fidelity)
    computing = board.dram_cores if work.dram_sharded else cores
    return [
        1,
        floor.times_ns.get("DRAM", 0),
        (work.flops or 0) / peak / computing if peak else 0,
        floor.times_ns.get("Ethernet", 0),
        tiles * per_core,
        work.scores / TILE**2 / cores / board.ghz,
        max((n for n, _ in rows), default=0) * per_core,
        max(narrow, default=0) * per_core,
        tiles * per_core * (refolds and not rows),
        tiles * per_core * (refolds and bool(rows)),
        _filled_tiles(op) * per_core,
    ]


def _filled_tiles(op: Description) -> float:
    """The padding that it adds, which is written a value at a time."""
    if op.family is not Family.LAYOUT or len(op.inputs) != 1 or len(op.outputs) != 1:
        return 0
    source, result = op.inputs[0], op.outputs[0]
    tilizes = source.layout == "ROW_MAJOR" and result.layout == "TILE"
    return max(0, result.elements - source.elements) / TILE**2 if tilizes else 0


def groups_of(op: Description) -> tuple[str, str, str]:
    """The keys of its three factors."""
    return "all", f"family {op.family.value}", f"op {lasting_name(op.name)}"


@cache
def _fitted() -> Any:
    return json.loads((files("tenspeed.cost") / "estimate.json").read_bytes())


def estimate_ns(
    op: Description, work: Work, floor: Floor, board: Board | None, cores: int | None
) -> float | None:
    """None if the op has no floor, or impossible sizes. It is never under the floor."""
    if board is None or floor.ns is None or not cores:
        return None
    factors = [_fitted()["factors"].get(group, {}) for group in groups_of(op)]
    values = zip(TERMS, terms_of(op, work, floor, board, cores), strict=True)
    total = sum(value * math.prod(one.get(term, 1) for one in factors) for term, value in values)
    return ns if (ns := max(floor.ns, total)) <= _MOST_NS else None


def error_sentence() -> str:
    """To show wherever an estimate is."""
    error = _fitted()["error"]
    return (
        f"Times are rough estimates, not measured: on real models left out of the fit, totals came "
        f"to {error['least_total']:g} to {error['most_total']:g} times the measured ones, and half "
        f"of the ops were off by more than {error['median_op']:g} times."
    )
