"""The helpers of tt-metal's per-layer test, on pandas frames. See docs/reference/moving.md."""

import logging
import math
from io import StringIO
from pprint import pformat
from statistics import fmean
from typing import TYPE_CHECKING, Any

import polars as pl
from polars import col

from tenspeed.compare.judge import kind_of
from tenspeed.compare.tt_metal import chosen_rows
from tenspeed.errors import TenspeedError
from tenspeed.trace.header import CALL_COUNT, CHIP, NAME, TIMES
from tenspeed.trace.layers import find_layers, leeway
from tenspeed.trace.load import FIRST_ID, load
from tenspeed.trace.model import Trace

if TYPE_CHECKING:
    from pandas import DataFrame

_log = logging.getLogger("tenspeed")
_Summary = dict[str, dict[str, float]]  # avg, min or max; then the key


def merge_device_rows(df: "DataFrame") -> "DataFrame":
    """One row for each op that ran: the slowest chip's, or for a collective the mean."""
    trace = _load(df)
    rows = chosen_rows(trace, trace.ops.filter(kind="device")["position"], "tt-metal")
    merged = _rows(df, rows).copy()
    merged[TIMES[0]] = rows["kernel_ns"].fill_null(math.nan).to_list()
    return merged


def split_compile_and_trace(
    df: "DataFrame", mode: str = "prefill", num_runs: int = 1, num_layers: int | None = None
) -> "tuple[DataFrame | None, ...]":
    """The whole pass, its first layer, its other layers and its tail; each compile, then trace.

    `df` is merged. `mode` is unused, as in tt-metal.
    """
    if num_runs < 1:
        raise ValueError(f"num_runs is {num_runs}, and must be 1 or more.")
    first, last = _runs(_load(df.drop(columns=[CHIP, CALL_COUNT], errors="ignore")), num_runs)
    stack = find_layers(last)
    if len(stack) != num_layers:  # tt-metal goes by names alone
        by_name = find_layers(last.with_columns(signature="name_key"))
        stack = by_name if len(by_name) == num_layers else stack
    if num_layers == 1:
        edges = [0, 0]  # nothing tells one layer from its tail
    elif stack and num_layers in (None, len(stack)):
        edges = [*stack.moved(leeway(last, stack).start).edges]
    else:
        raise ValueError(f"num_layers is {num_layers}, but the ops have {len(stack)} layers.")
    spans = [(0, len(last)), (edges[0], edges[1]), (edges[1], edges[-1]), (edges[-1], len(last))]
    frames = [_rows(df, run[start:stop]) for start, stop in spans for run in (first, last)]
    return tuple(frames) if edges[-1] < len(last) else (*frames[:6], None, None)


def process_measurements(df: "DataFrame", num_layers: int) -> tuple[_Summary, _Summary, _Summary]:
    """Kernel time, gap and first-to-last start, by key. One blank makes a key's figures NaN."""
    calls: dict[str, Any] = {}
    for name, rows in df.reindex(columns=[NAME, *TIMES]).groupby(NAME, sort=False):
        per_layer, rest = divmod(len(rows), num_layers)
        if rest:
            raise ValueError(f"{len(rows)} calls of {name} do not divide into {num_layers} layers.")
        calls |= {f"{name}_{n}": rows[n::per_layer] for n in range(per_layer)}
    kernel, gap, skew = (
        {
            label: {
                key: math.nan if rows[column].isna().any() else float(function(rows[column]))
                for key, rows in calls.items()
            }
            for label, function in (("avg", fmean), ("min", min), ("max", max))
        }
        for column in TIMES
    )
    return kernel, gap, skew


def verify_value_within_margin(
    value: float | None, target: float, margin: float, op_code_with_id: str, perf_type: str
) -> bool:
    """Too fast fails, as in tt-metal. So does a value that is missing or NaN."""
    kind = kind_of(value, target, margin)
    if kind != "ok":
        needed = abs(value / target - 1) if value is not None and target else math.nan
        _log.warning(
            "%s %s is %s: %s ns against %s ns with a margin of %s; it would take %.4f",
            *(op_code_with_id, perf_type, kind, value, target, margin, needed),
        )
    return kind == "ok"


def print_dict(input_dict: dict[Any, Any], dict_name: str) -> None:
    print(f"{dict_name} = {pformat(input_dict, sort_dicts=False)}")


def _load(df: "DataFrame") -> Trace:
    try:
        return load(StringIO(df.to_csv(index=False)))  # as text, so that pyarrow is not needed
    except TenspeedError as error:
        raise ValueError(str(error).replace("the stream", "The frame", 1)) from error


def _rows(df: "DataFrame", ops: pl.DataFrame) -> "DataFrame":
    return df.iloc[(ops["id"] - FIRST_ID).to_list()]


def _runs(trace: Trace, num_runs: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first and the last pass. Without replays, `num_runs` settles what repeats."""
    ops = trace.ops.filter(kind="device")
    passes = [ops.filter(col("position").is_between(p.start, p.stop - 1)) for p in trace.passes]
    if not ops["replay"].count() and not (len(passes) > 1 and trace.passes[-1].certain):
        names = ops["name"].to_list()
        sizes = range(len(names) // num_runs, 1 if num_runs > 1 else 0, -1)
        size = next((n for n in sizes if names[-n * num_runs :] == names[-n:] * num_runs), None)
        if size is None:
            raise ValueError(f"The ops do not end in {num_runs} equal runs. Check num_runs.")
        passes = [ops[-size * num_runs :][:size], ops[-size:]]
    return next(one for one in passes if one["name"].equals(passes[-1]["name"])), passes[-1]
