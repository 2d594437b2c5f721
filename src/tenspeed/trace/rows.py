"""Which of a file's rows ran, which of their times can be believed, and when each one started.

`classify` gives each row a kind. A run that warms up, captures and replays the ops `ab` writes six
rows: `ab` with times, `ab` with none (the capture, which never ran), and `ab` with a replay id.

`timed` checks each device row's figures against one another, and blanks those that cannot be true.
It then adds up each chip's kernels and gaps: kernels of 10 and 20 ns with a gap of 5 between them
start at 0 and 15. docs/reference/traces.md lists the faults.
"""

import polars as pl
from polars import col

from tenspeed.trace.holes import IS_ONE_RUN, follows_hole
from tenspeed.trace.table import Table

KIND = pl.Enum(["device", "host", "signpost", "capture", "unreplayed", "junk"])
_IDS_PER_CALL = 1024  # since mesh dispatch, a call count is 1024 x the call + the chip
# Mesh dispatch is recognised when this share of this many rows, at most, keep to that pattern.
_MIN_MESH_SHARE, _MESH_SAMPLE_ROWS = 0.9, 20_000
# A duration that lost its last digit is a tenth of the firmware's span, or a little more.
_CUT_DURATION_RATIO = 9

_SLACK_NS = 1_000_000  # more than any honest disagreement between two of a row's figures
_ABSURD_KERNEL_NS = 3_600_000_000_000  # an hour; the longest real kernel we know takes 0.3 s
_ABSURD_GAP_NS = 3_600_000_000_000_000  # six weeks; such a gap is a counter that wrapped
_STALE_SHARE = 0.99  # a stale start adds the negative gap to the duration, give or take rounding
# A kernel this long is corrupt if this share of it is launch skew, or if it is this many times the
# span of the firmware that ran it.
_LONG_NS, _MAX_SKEW_SHARE, _MAX_FIRMWARE_RATIO = 100_000_000, 0.9, 100.0

_AGREE_NS = 200  # firmware ends this soon after its kernel, give or take
_SHORTEST_READ_NS = 10_000  # reading the profiler takes far longer, and firmware's own work less
# A spreadsheet has rounded the cycles if more than this share of rows start and end on one cycle.
_ROUNDED_SHARE = 0.1
_QUEUE_SLACK_NS = 1_000_000_000  # how far the rows of two sub-devices may be out of order


def classify(table: Table, first_id: int) -> pl.DataFrame:
    """Every row that is not blank, with its `id`, `kind` and `call`."""
    kinds = pl.Series([d.kind for d in table.descriptions], dtype=KIND)
    blank = pl.Series([not (d.name or d.op_type) for d in table.descriptions])
    no_tensors = pl.Series([not (d.input_cells or d.output_cells) for d in table.descriptions])
    desc = table.rows["desc"]
    # A line cut inside its duration has lost a digit or more, and its tensors.
    too_short = _CUT_DURATION_RATIO * col("kernel_ns") < col("firmware_ns")
    cut = too_short & no_tensors.gather(desc) & (not no_tensors.all())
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
    rows = rows.with_columns(call=col("call_count") // per_call, unreplayed_after=0)
    if not rows.select((on_device & col("kernel_ns").is_null()).any()).item():
        return rows

    # A row with no duration is a capture if its call is replayed. If it is not, the op either never
    # ran or lost its markers. It never ran if no chip timed it, and it either belongs to a captured
    # trace or lacks the architecture and core count that newer profilers write for all that ran.
    untimed = on_device & col("kernel_ns").is_null() & col("replay").is_null()
    replayed = col("call").is_in(col("call").filter(col("replay").is_not_null()).implode())
    left_nothing = col("arch").is_not_null().any() & col("arch").is_null() & col("cores").is_null()
    no_chip_timed = col("kernel_ns").is_null().all().over("call")
    never_ran = no_chip_timed & (col("trace_id").is_not_null() | left_nothing)
    rows = rows.with_columns(
        kind=pl.when(untimed & replayed)
        .then(pl.lit("capture", KIND))
        .when(untimed & never_ran)
        .then(pl.lit("unreplayed", KIND))
        .otherwise("kind")
    )
    return _with_unreplayed_after(rows)


def _with_unreplayed_after(rows: pl.DataFrame) -> pl.DataFrame:
    """For each call, how many of those straight after it were captured and never replayed."""
    calls = rows["call"].filter(rows["kind"] == "unreplayed").drop_nulls().unique().sort()
    if calls.is_empty():
        return rows
    runs = calls.to_frame().group_by(run=col("call") - pl.int_range(pl.len()))
    before, length = runs.agg(before=col("call").min() - 1, length=pl.len()).drop("run")
    after = col("call").replace_strict(before, length, default=0, return_dtype=pl.Int32)
    return rows.with_columns(unreplayed_after=after)


def _is_mesh(rows: pl.DataFrame) -> bool:
    """Whether each chip keeps one remainder of the call count: 1025, 2049, 3073 for chip 1."""
    counts = rows.select("chip", "call_count").drop_nulls().head(_MESH_SAMPLE_ROWS)
    rest = col("call_count") % _IDS_PER_CALL
    steady = (rest == rest.median().over("chip")).mean() > _MIN_MESH_SHARE
    return bool(counts.select(steady & (col("call_count").max() >= _IDS_PER_CALL)).item())


def timed(rows: pl.DataFrame, ghz: float | None) -> pl.DataFrame:
    """Device rows with only believable times, and `corrupt`, `start_ns` and `steps_back`."""
    # Sorting by chip avoids window functions, which are several times slower.
    by_chip = rows.lazy().sort("chip", maintain_order=True)
    kernel, gap = col("kernel_ns"), col("gap_ns")

    # A row may carry the start cycle of an op long past. If that is 7 s old, the gap is -7 s and
    # the duration 7 s too long. True overlap also gives a negative gap, but one no longer than the
    # last sound kernel.
    suspect = ((gap < -_SLACK_NS) & (kernel >= -_STALE_SHARE * gap)).fill_null(False)
    last_sound_ns = pl.when(~suspect).then(kernel).shift().forward_fill().fill_null(0)
    stale = suspect & (-gap > last_sound_ns + _SLACK_NS)
    all_skew = col("skew_ns") > _MAX_SKEW_SHARE * kernel
    outlasts_firmware = kernel > _MAX_FIRMWARE_RATIO * col("firmware_ns")
    unlikely = (kernel > _LONG_NS) & (all_skew | outlasts_firmware)
    corrupt = stale | unlikely | ~kernel.is_between(0, _ABSURD_KERNEL_NS)
    by_chip = by_chip.with_columns(corrupt=corrupt.fill_null(False), follows_hole=follows_hole(ghz))

    # The next gap is measured from the corrupt row, so a long one is false too.
    false_gap = col("corrupt") | (_previous(col("corrupt")) & (gap > _SLACK_NS))
    sound = by_chip.with_columns(
        kernel_ns=pl.when(~col("corrupt")).then(kernel),
        gap_ns=pl.when(~false_gap.fill_null(False) & (gap < _ABSURD_GAP_NS)).then(gap),
    ).collect(engine="in-memory")

    valid = _on_timeline(sound.lazy().filter(kernel.is_not_null()), ghz).collect(engine="in-memory")
    return pl.concat([valid, sound.filter(kernel.is_null())], how="diagonal").with_columns(
        gap_ns=pl.when(gap >= 0).then(gap),
        overlaps=gap < 0,
        follows_hole=col("follows_hole") & IS_ONE_RUN,
    )


def _previous(value: pl.Expr) -> pl.Expr:
    """The value in the row before, or null in a chip's first row."""
    return pl.when(col("chip") == col("chip").shift()).then(value.shift())


def _on_timeline(rows: pl.LazyFrame, ghz: float | None) -> pl.LazyFrame:
    """Place each kernel after the one before it on its chip.

    The step from one kernel's end to the next is known in two ways. Gap plus duration is exact, but
    is wrong when a row is missing or the profiler was read in mid-run. The difference of the end
    cycles survives both, but is a little off. So the first is used where the second confirms it.
    """
    kernel, cycle = col("kernel_ns"), col("end_cycle").cast(pl.Float64)
    cycles = (cycle - _previous(cycle)) / (ghz or 1.0)
    rounded = (col("end_cycle") == col("start_cycle")).mean() > _ROUNDED_SHARE
    by_cycles = pl.when(~rounded & (ghz is not None)).then(cycles.round())
    by_gap = (col("gap_ns") + kernel).cast(pl.Float64)
    agreed = pl.when((by_gap - by_cycles).abs() <= _AGREE_NS).then(by_gap)
    first = _previous(col("chip")).is_null()
    step = pl.when(first).then(kernel).otherwise(pl.coalesce(agreed, by_cycles, by_gap))
    # An op that ends before the previous one began shows that the clock stepped back.
    same_queue = col("sub_device").eq_missing(_previous(col("sub_device")))
    slack = pl.when(same_queue).then(_SLACK_NS).otherwise(_QUEUE_SLACK_NS)
    back = pl.coalesce(cycles, by_gap) + _previous(kernel) < -slack
    # After a mid-run read the profiler has no previous op, and writes a gap of 0.
    wait = (col("advance") - kernel).cast(pl.Int64, strict=False)
    unrecorded = (
        (col("gap_ns") == 0) & same_queue & wait.is_between(_SHORTEST_READ_NS, _ABSURD_GAP_NS)
    )
    end = (
        pl.when(col("steps_back"))
        .then(kernel)
        .otherwise(col("advance").fill_null(kernel))
        .cum_sum()
    )
    return (
        rows.with_columns(advance=step, steps_back=back.fill_null(False))
        .with_columns(gap_from_cycles=unrecorded.fill_null(False))
        .with_columns(gap_ns=pl.when("gap_from_cycles").then(wait).otherwise("gap_ns"))
        .with_columns(
            start_ns=pl.when(col("advance").is_not_null()).then(
                (end - kernel).cast(pl.Int64, strict=False)
            )
        )
        .drop("advance")
    )
