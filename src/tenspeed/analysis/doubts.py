"""Warnings about the ops in scope: what is missing from the totals, and what they hide."""

import polars as pl
from polars import col

from tenspeed.trace.model import Trace
from tenspeed.units import count, duration, numbered, percent

_UNEVEN = 1.5  # the slowest chip over the fastest; chips that do equal work differ by a few %
_WORTH_SAYING = 0.02  # of the kernel time in scope


def untimed(trace: Trace, ops: pl.DataFrame) -> list[str]:
    """`ops` is one stretch of the trace's device ops."""
    rows = trace.rows.select("id", "position", "kind", "kernel_ns", "corrupt").filter(
        col("kind") == "device", col("position").is_between(*_ends(ops))
    )
    if not rows["kernel_ns"].null_count():
        return []
    lost = rows.filter(col("kernel_ns").is_null())
    blank, corrupt = lost.filter(~col("corrupt"))["id"], lost.filter("corrupt")["id"]
    causes = []
    if len(blank):
        causes.append(
            f"Blank duration in {numbered('row', blank)}: most likely the profiler's buffer "
            "filled and markers were dropped. Profile again with a larger --op-support-count."
        )
    if len(corrupt):
        causes.append(
            f"Impossible duration in {numbered('row', corrupt)}: most likely a stale start "
            "cycle, a fault of the profiler. Profile again."
        )
    missing = ops["kernel_ns"].null_count()
    lead = (
        f"{missing:,} of {count(len(ops), 'op')} ({percent(100 * missing / len(ops))}) went "
        "untimed and are not in the totals."
        if missing
        else f"{len(lost):,} of {count(len(rows), 'row')} ({percent(100 * len(lost) / len(rows))}) "
        "went untimed; the other chips' times stand for those ops."
    )
    return [" ".join([lead, *causes])]


def short_passes(trace: Trace) -> list[str]:
    """A replay that lost rows is just shorter; nothing in the file says so."""
    short = [n for n, one in enumerate(trace.passes, 1) if not one.whole]
    if not short or len(trace.passes) < 2:
        return []
    return [
        f"Of {len(trace.passes):,} passes, {numbered('number', short)} did not run whole or lost "
        "rows. If the run was not stopped early, raise the profiler's --op-support-count."
    ]


def missing_chips(trace: Trace, ops: pl.DataFrame) -> list[str]:
    """Ops that lack a chip on which the same op ran elsewhere."""
    if ops["chips"].min() == trace.ops["chips"].max():
        return []
    usual = trace.ops.select(usual=col("chips").max().over("signature")).to_series()
    short = ops.filter(col("chips") < usual.gather(ops["position"]))["id"]
    if short.is_empty():
        return []
    return [
        f"{count(len(short), 'op')} ({numbered('id', short)}) ran on fewer chips than the same op "
        "does elsewhere. If rows were lost, raise the profiler's --op-support-count."
    ]


def stragglers(trace: Trace, ops: pl.DataFrame) -> list[str]:
    uneven = ops.filter(~col("collective"), col("chip_max_ns") > _UNEVEN * col("chip_min_ns"))
    if uneven.is_empty():
        return []
    worst = (
        uneven.group_by("signature")
        .agg(
            col("id", "name", "position").first(),
            excess=(col("chip_max_ns") - col("chip_mean_ns")).sum(),
        )
        .filter(col("excess") > _WORTH_SAYING * int(ops["kernel_ns"].sum()))
        .sort("excess", "id", descending=True)
    )
    warnings = []
    for op in worst.head(2).iter_rows(named=True):
        chips = trace.rows.filter(position=op["position"]).drop_nulls("kernel_ns")
        is_slow = col("kernel_ns") > (col("kernel_ns").min() + col("kernel_ns").max()) / 2
        slow, fast = chips.filter(is_slow), chips.filter(~is_slow)
        high, low = (side.select(col("kernel_ns").mean()).item() for side in (slow, fast))
        warnings.append(
            f"Chip imbalance: {op['name']} takes {duration(high)} on "
            f"{numbered('chip', slow['chip'])} and {duration(low)} on "
            f"{numbered('chip', fast['chip'])} ({high / max(low, 1):.1f}x). The others wait for "
            f"the slowest; see `tenspeed op TRACE {op['id']}`."
        )
    return warnings


def _ends(ops: pl.DataFrame) -> tuple[int, int]:
    return ops["position"][0], ops["position"][-1]
