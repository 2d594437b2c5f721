"""Which of a file's rows ran, which of their times can be believed, and when each one started."""

import polars as pl
from polars import col

from tenspeed.trace.table import Table

KIND = pl.Enum(["device", "host", "signpost", "capture", "unreplayed", "junk"])
_IDS_PER_CALL = 1024  # since mesh dispatch, a call count is 1024 x the call + the chip

_SLACK_NS = 1_000_000  # more than any honest disagreement between two of a row's figures
_LONG_NS = 100_000_000  # a kernel this long is checked against the row's other figures
_ABSURD_NS = 3_600_000_000_000  # an hour; the longest real kernel we know takes 0.3 s
_AGREE_NS = 200  # firmware ends this soon after its kernel, give or take


def classify(table: Table, first_id: int) -> pl.DataFrame:
    """Every row that is not blank, with its `id`, `kind` and `call`."""
    kinds = pl.Series([d.kind for d in table.descriptions], dtype=KIND)
    blank = pl.Series([not (d.name or d.op_type) for d in table.descriptions])
    bare = pl.Series([not (d.input_cells or d.output_cells) for d in table.descriptions])
    desc = table.rows["desc"]
    # A line cut inside its duration has lost a digit or more, and its tensors.
    cut = (9 * col("kernel_ns") < col("firmware_ns")) & bare.gather(desc) & (not bare.all())
    kind = pl.when(cut).then(pl.lit("junk", KIND)).otherwise(kinds.gather(desc))
    rows = (
        table.rows.with_columns(kind=kind, line=pl.int_range(pl.len()))
        .filter(~blank.gather(desc) | col("kernel_ns").is_not_null())
        .with_columns(id=pl.int_range(pl.len()) + first_id)
    )
    on_device = col("kind") == "device"
    chip = col("chip").clip(0, _IDS_PER_CALL - 1).fill_null(0)
    rows = rows.with_columns(chip=pl.when(on_device).then(chip))
    per_call = _IDS_PER_CALL if _is_mesh(rows) else 1
    rows = rows.with_columns(call=col("call_count") // per_call)
    if not rows.select((on_device & col("kernel_ns").is_null()).any()).item():
        return rows

    # A capture row is blank, but so is one whose markers were lost. Its replays tell them apart;
    # failing those, the newer profiler never writes a row for an op that ran and left nothing.
    idle = on_device & col("kernel_ns").is_null() & col("replay").is_null()
    replayed = col("call").is_in(col("call").filter(col("replay").is_not_null()).implode())
    never_ran = (
        col("trace_id").is_not_null()
        | (col("arch").is_not_null().any() & col("arch").is_null() & col("cores").is_null())
    ) & col("kernel_ns").is_null().all().over("call")
    return rows.with_columns(
        kind=pl.when(idle & replayed)
        .then(pl.lit("capture", KIND))
        .when(idle & never_ran)
        .then(pl.lit("unreplayed", KIND))
        .otherwise("kind")
    )


def _is_mesh(rows: pl.DataFrame) -> bool:
    """Whether each chip keeps one remainder of the call count. A few odd rows do not matter."""
    counts = rows.select("chip", "call_count").drop_nulls().head(20_000)
    rest = col("call_count") % _IDS_PER_CALL
    steady = (rest == rest.median().over("chip")).mean() > 0.9
    return bool(counts.select(steady & (col("call_count").max() >= _IDS_PER_CALL)).item())


def timed(rows: pl.DataFrame, ghz: float | None) -> pl.DataFrame:
    """Device rows with only believable times, and `corrupt`, `start_ns` and `steps_back`."""
    # Side by side, a chip's rows need no window functions, which are several times slower.
    lanes = rows.lazy().sort("chip", maintain_order=True)
    kernel, gap = col("kernel_ns"), col("gap_ns")

    # A stale start cycle makes the gap as negative as the duration is long. So does real overlap,
    # but that reaches back no further than the last sound op did.
    suspect = ((gap < -_SLACK_NS) & (kernel >= -0.99 * gap)).fill_null(False)
    sound_before = pl.when(~suspect).then(kernel).shift().forward_fill().fill_null(0)
    stale = suspect & (-gap > sound_before + _SLACK_NS)
    unlikely = (col("skew_ns") > 0.9 * kernel) | (kernel > 100.0 * col("firmware_ns"))
    corrupt = stale | ~kernel.is_between(0, _ABSURD_NS) | ((kernel > _LONG_NS) & unlikely)
    lanes = lanes.with_columns(corrupt=corrupt.fill_null(False))

    false_gap = col("corrupt") | (_previous(col("corrupt")) & (gap > _SLACK_NS))
    sound = lanes.with_columns(
        kernel_ns=pl.when(~col("corrupt")).then(kernel),
        gap_ns=pl.when(~false_gap.fill_null(False) & (gap < 1000 * _ABSURD_NS)).then(gap),
    ).collect(engine="in-memory")

    valid = _on_timeline(sound.lazy().filter(kernel.is_not_null()), ghz).collect(engine="in-memory")
    return pl.concat([valid, sound.filter(kernel.is_null())], how="diagonal").with_columns(
        gap_ns=pl.when(gap >= 0).then(gap), overlaps=gap < 0
    )


def _previous(value: pl.Expr) -> pl.Expr:
    return pl.when(col("chip") == col("chip").shift()).then(value.shift())


def _on_timeline(rows: pl.LazyFrame, ghz: float | None) -> pl.LazyFrame:
    """Place each kernel after the one before it on its chip.

    The gap is exact, but is wrong when a row is missing or the profiler was read in mid-run. The
    end cycle is always there, but trails the kernel a little, and a spreadsheet rounds it.
    """
    kernel, cycle = col("kernel_ns"), col("end_cycle").cast(pl.Float64)
    cycles = (cycle - _previous(cycle)) / (ghz or 1.0)
    rounded = (col("end_cycle") == col("start_cycle")).mean() > 0.1
    by_cycles = pl.when(~rounded & (ghz is not None)).then(cycles.round())
    by_gap = (col("gap_ns") + kernel).cast(pl.Float64)
    agreed = pl.when((by_gap - by_cycles).abs() <= _AGREE_NS).then(by_gap)
    first = _previous(col("chip")).is_null()
    step = pl.when(first).then(kernel).otherwise(pl.coalesce(agreed, by_cycles, by_gap))
    # Ending before the previous op began is no overlap, unless they are on different queues.
    same_queue = col("sub_device").eq_missing(_previous(col("sub_device")))
    back = pl.coalesce(cycles, by_gap) + _previous(kernel) < pl.when(same_queue).then(
        -_SLACK_NS
    ).otherwise(-1000 * _SLACK_NS)
    end = pl.when(col("steps_back")).then(kernel).otherwise(col("step").fill_null(kernel)).cum_sum()
    return (
        rows.with_columns(step=step, steps_back=back.fill_null(False))
        .with_columns(
            start_ns=pl.when(col("step").is_not_null()).then(
                (end - kernel).cast(pl.Int64, strict=False)
            )
        )
        .drop("step")
    )
