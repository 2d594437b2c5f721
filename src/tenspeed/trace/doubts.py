"""Warnings about the ops in scope: what is missing from the totals, and what they hide."""

import polars as pl
from polars import col

from tenspeed.ops.names import short_name
from tenspeed.trace.holes import after_holes
from tenspeed.trace.layers import find_layers
from tenspeed.trace.model import Trace
from tenspeed.trace.passes import Flaw
from tenspeed.units import count, duration, listing, numbered, percent

_UNEVEN = 1.5  # the slowest chip over the fastest; chips that do equal work differ by a few %
_OUTLASTS = 2  # a kernel over its firmware, which in a sound row is under 1
_WORTH_SAYING = 0.02  # of the kernel time in scope


def about(trace: Trace, ops: pl.DataFrame) -> list[str]:
    """`ops` is one stretch of the trace's device ops."""
    return [*about_times(trace, ops), *_stragglers(trace, ops)]


def about_times(trace: Trace, ops: pl.DataFrame) -> list[str]:
    """Only what puts the figures themselves in doubt."""
    checks = (
        _untimed,
        _outlasting,
        _edited_rows,
        _short_passes,
        _late_start,
        _holes,
        _short_layers,
        _missing_chips,
    )
    return [*trace.warnings, *(warning for check in checks for warning in check(trace, ops))]


def about_floors(ops: pl.DataFrame) -> list[str]:
    """`ops` is the device ops in scope, with their floors."""
    warnings = []
    stale = ops.select("id", "name", "shapes_doubtful").filter("shapes_doubtful")
    if len(stale):
        names = [short_name(name) for name in stale["name"].unique(maintain_order=True)]
        warnings.append(
            f"Stale shapes: {count(len(stale), 'op')} ({listing(names, 2)}; first id "
            f"{stale['id'][0]}) seem to show an earlier call's shapes, so no finding rests on "
            "them. Profile with --no-op-info-cache."
        )
    unknown = (
        ops.select("name", "kernel_ns", "floor_unknown")
        .drop_nulls("floor_unknown")
        .group_by("floor_unknown")
        .agg(col("name").unique(maintain_order=True), col("kernel_ns").sum())
        .sort("kernel_ns", "floor_unknown", descending=True)
    )
    total = int(ops["kernel_ns"].sum())
    for why, all_names, time in unknown.head(2).iter_rows():
        if time > _WORTH_SAYING * total:
            which = listing([short_name(name) for name in all_names], 2)
            warnings.append(
                f"No floor for {percent(100 * time / total)} of the time ({which}): {why}."
            )
    return warnings


def _untimed(trace: Trace, ops: pl.DataFrame) -> list[str]:
    rows = trace.rows.select("id", "position", "kind", "kernel_ns", "corrupt").filter(
        col("kind") == "device", col("position").is_between(ops["position"][0], ops["position"][-1])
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
    if len(rows) == len(ops):
        lead = f"{_share(missing, len(ops), 'op')} went untimed."
    else:
        lead = f"{_share(len(lost), len(rows), 'row')} went untimed."
        if missing:
            lead += f" {_share(missing, len(ops), 'op')} have no time on any chip."
        if lost["position"].n_unique() > missing:
            lead += (
                " The other chips' times stand in, but the slowest chip may be the untimed one, so "
                "the totals may be too low."
            )
    return [" ".join([lead, "As measured, untimed kernels count as gaps.", *causes])]


def _share(part: int, whole: int, noun: str) -> str:
    return f"{part:,} of {count(whole, noun)} ({percent(100 * part / whole)})"


def _outlasting(trace: Trace, ops: pl.DataFrame) -> list[str]:
    # Row by row: a collective's time is the mean of its chips', which no one firmware span holds.
    odd = trace.rows.select("id", "position", "kernel_ns", "firmware_ns").filter(
        col("kernel_ns") > _OUTLASTS * col("firmware_ns"),
        col("position").is_between(ops["position"][0], ops["position"][-1]),
    )["id"]
    if odd.is_empty():
        return []
    return [
        f"The kernel lasts far longer than the firmware around it in {numbered('row', odd)}, which "
        "cannot be. It is counted as written: check whether the file was edited or damaged."
    ]


def _edited_rows(trace: Trace, ops: pl.DataFrame) -> list[str]:
    """Rows that a spreadsheet or a script copied, or whose blanks it filled with 0."""
    key = "chip", "call_count", "replay", "kernel_ns", "firmware_ns"
    rows = trace.rows.select("id", "position", *key).filter(
        col("firmware_ns") > 0, col("position").is_between(ops["position"][0], ops["position"][-1])
    )
    copies = rows.drop_nulls("call_count").filter(~pl.struct(key).is_first_distinct())["id"]
    zeros = rows.filter(kernel_ns=0)["id"]
    faults = (
        (copies, "A copy of an earlier row, with the same chip, call and times,", "high"),
        (zeros, "A kernel duration of 0, though its firmware ran,", "low"),
    )
    return [
        f"{fault} is in {numbered('row', ids)}. It is counted as written, so the totals may be too "
        f"{way}. Give the original CSV."
        for ids, fault, way in faults
        if len(ids)
    ]


def _short_passes(trace: Trace, ops: pl.DataFrame) -> list[str]:
    """Names each pass that is not whole, and says why."""
    passes = trace.passes
    flawed = {flaw: [n for n, one in enumerate(passes, 1) if one.flaw is flaw] for flaw in Flaw}
    if len(passes) == 1:
        del flawed[Flaw.UNTIMED]  # `_untimed` says more
    sentences = []
    for flaw, numbers in flawed.items():
        if len(passes) == len(numbers) == 1:
            sentences.append(f"The only pass {flaw.value}, so its totals are too low.")
        elif len(numbers) == 1:
            one = passes[numbers[0] - 1]
            noun = "Pass" if one.certain else "Repeat"
            sentences.append(
                f"{noun} {numbers[0]} of {len(passes):,} {flaw.value} ({count(one.ops, 'op')})."
            )
        elif numbers:
            sentences.append(f"Each of {numbered('pass', numbers)} {flaw.value}.")
    if not sentences:
        return []
    if len(after_holes(trace.rows, ops["position"][0], ops["position"][-1] + 1)):
        return [" ".join(sentences)]  # `_holes` knows the cause
    advice = (
        "If the run was not stopped early and the file was not cut short or filtered, raise the "
        "profiler's --op-support-count."
    )
    return [" ".join([*sentences, advice])]


def _late_start(trace: Trace, ops: pl.DataFrame) -> list[str]:
    """A run whose start was cut off, where no pass shows it."""
    if not ops["starts_late"][0] or trace.passes[0].flaw is Flaw.NO_START:
        return []
    return [
        f"The file starts part-way through the run, at call {ops['call'][0]:,}. If its first rows "
        "were cut off, the totals may be too low: give the original CSV."
    ]


def _holes(trace: Trace, ops: pl.DataFrame) -> list[str]:
    ids = after_holes(trace.rows, ops["position"][0], ops["position"][-1] + 1)
    if ids.is_empty():
        return []
    return [
        f"Rows were taken out of the file: ops ran before {numbered('row', ids)} that it does not "
        "have. The totals cover only what is left, and the gaps and elapsed time are unknown. Give "
        "the original CSV; `report --filter` shows a part of it."
    ]


def _short_layers(trace: Trace, ops: pl.DataFrame) -> list[str]:
    first, last = ops["position"][0], ops["position"][-1]
    damaged = (one for one in trace.passes if not one.whole)
    if not any(one.start <= first and last < one.stop for one in damaged):
        return []
    stack = find_layers(ops) if ops["skipped"][1:].sum() else None
    if not stack or not stack.lost_rows:
        return []
    return [
        f"Of {count(len(stack), 'layer')}, {numbered('number', stack.lost_rows)} lost rows, and "
        "will seem to be of another kind."
    ]


def _missing_chips(trace: Trace, ops: pl.DataFrame) -> list[str]:
    """An op may well run on some chips only, so this wants a further sign of loss."""
    most = trace.ops["chips"].max()
    if ops["chips"].min() == most:
        return []
    usual = trace.ops.select(col("chips").max().over("signature")).to_series()
    few = col("chips") < most
    to_the_end = col("chips").cum_max(reverse=True) < most
    costly = col("kernel_ns").filter(few).sum() > _WORTH_SAYING * col("kernel_ns").sum()
    fewer_than_elsewhere = col("chips") < usual.gather(ops["position"])
    short = ops.filter(fewer_than_elsewhere | to_the_end | (few & costly))["id"]
    if short.is_empty():
        return []
    return [
        f"{count(len(short), 'op')} ({numbered('id', short)}) ran on fewer chips than the "
        f"{most!s} that others do. If rows were lost, the total may be too low: raise the "
        "profiler's --op-support-count."
    ]


def _stragglers(trace: Trace, ops: pl.DataFrame) -> list[str]:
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
