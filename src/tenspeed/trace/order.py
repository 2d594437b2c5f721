"""Putting the rows of a file that was sorted in a spreadsheet back in the order of execution.

The profiler writes rows by host time, so in a sound file that never goes back. Replayed rows are
the exception: they keep the host time of their capture, and are written where the replay was asked
for. They are put back by their cycles instead.
"""

import polars as pl
from polars import col

from tenspeed.trace.chip import clock_ghz

_REPLAYED = col("replay").is_not_null()
_RAN = (col("kind") == "device") & col("chip").is_not_null()
_REPLAY = ("trace_id", "replay")
_SLACK_NS = 1000  # the rows of one call on several chips are written this far apart
_FEWEST_IN_A_HEAP = 3  # signposts; a `start` and a `stop` may well have no op between them
_MIN_IN_STEP = 0.9  # of the calls, by host time; threads may swap a few, and joined runs many


def unsorted(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` in the order that the profiler wrote them. Files that were joined stay as they are."""
    ops = rows.select(
        *("kind", "chip", "call", "call_count", "host_start_ns", "start_cycle", *_REPLAY)
    ).with_row_index("row")
    ops = ops.filter(col("kind") != "junk")
    # Without host times, the calls give the order, though not the places of signposts.
    has_times = ops.select(col("host_start_ns").filter(_RAN).is_not_null().all()).item()
    ops = ops.with_columns(time=col("host_start_ns" if has_times else "call").cast(pl.Float64))
    if not _is_sorted(ops) or _is_joined(ops):
        return rows
    ghz = clock_ghz(rows.filter(_RAN)) if has_times else None
    eager = ops.filter(~_REPLAYED)
    order = pl.concat([eager, _replays_timed(ops, ghz)], how="diagonal").sort(
        "time", "began", "replay", "trace_id", pl.when(_REPLAYED).then("chip"), "call_count", "row"
    )
    return pl.concat([rows[order["row"]], rows.filter(kind="junk")])


def about_order(rows: pl.DataFrame, name: str) -> list[str]:
    """A warning if `unsorted` moved any of `rows`."""
    if rows["id"].is_sorted():
        return _heaped_signposts(rows, name)
    text = (
        f"{name}: its rows were sorted, and are read in the order in which they ran. IDs are the "
        "rows of the file as it is."
    )
    signposts = rows.filter(kind="signpost")
    if len(signposts) and (rows["replay"].count() or signposts["host_start_ns"].has_nulls()):
        text += " Signposts may be out of place: to be sure of them, give the original CSV."
    return [text]


def _heaped_signposts(rows: pl.DataFrame, name: str) -> list[str]:
    """With no host times, signposts that a sort moved to one end cannot be put back."""
    is_signpost = rows["kind"] == "signpost"
    signposts = int(is_signpost.sum())
    if signposts < _FEWEST_IN_A_HEAP or not rows["host_start_ns"].has_nulls():
        return []
    if not (is_signpost.head(signposts).all() or is_signpost.tail(signposts).all()):
        return []
    return [
        f"{name}: all {signposts:,} signposts stand together at one end, so its rows were most "
        "likely sorted, and regions and phases are lost. Give the original CSV."
    ]


def _is_sorted(ops: pl.DataFrame) -> bool:
    eager = ops.filter(~_REPLAYED, col("chip").is_not_null())
    if eager.select(((col("time").diff() < 0) & (col("call").diff() < 0)).any()).item():
        return True
    # Sorting by a column that signposts and host ops lack puts them all last.
    on_chip, off_chip = col("chip").is_not_null(), col("chip").is_null() & (col("time") > 0)
    all_last = col("row").filter(off_chip).min() > col("row").filter(on_chip).max()
    earlier = col("time").filter(off_chip).min() < col("time").filter(on_chip).max() - _SLACK_NS
    if ops.select(all_last & earlier).item():
        return True
    return bool(ops["replay"].count()) and _replays_are_mixed(ops)


def _replays_are_mixed(ops: pl.DataFrame) -> bool:
    """On each chip, a replay's rows should stand together and in order, after earlier replays."""
    lanes = ops.select("chip", "call", *_REPLAY).drop_nulls("chip")
    lanes = lanes.sort("chip", maintain_order=True)
    same_trace = (col("chip").diff() == 0) & (col("trace_id").diff() == 0)
    step = pl.when(same_trace).then(col("replay").diff())
    backwards = (step < 0) | ((step == 0) & (col("call").diff() < 0))
    openings = lanes.filter(_REPLAYED & step.ne_missing(0) & col("trace_id").is_not_null())
    split = openings.select("chip", *_REPLAY).is_duplicated().any()
    return split or bool(lanes.select(backwards.any()).item())


def _is_joined(ops: pl.DataFrame) -> bool:
    """Whether the rows are of several runs: calls recur, or their numbers disagree with time."""
    ran = ops.filter(_RAN)
    if ran["call"].has_nulls() or ran.select("chip", "call", *_REPLAY).is_duplicated().any():
        return True
    by_time = ran.filter(~_REPLAYED).sort("chip", "time", "call")
    rising = by_time.select((col("call").diff().over("chip") > 0).mean()).item()
    return rising is not None and rising < _MIN_IN_STEP


def _replays_timed(ops: pl.DataFrame, ghz: float | None) -> pl.DataFrame:
    """The replayed rows, with the `time` at which their replay was asked for, and when it `began`.

    A replay comes after its capture, and between the eager ops that its chip ran before and after
    it. Within that, its cycles are turned into host time, which places it among signposts.
    """
    eager = pl.when(~_REPLAYED)
    device_ns = col("start_cycle") / (ghz or 1.0)
    # A chip's clock is set against the host's at the op that started soonest after its dispatch.
    began = device_ns + eager.then(col("time") - device_ns).max().over("chip").fill_null(0)
    lanes = (
        ops.filter(_RAN)
        .sort("chip", "start_cycle", nulls_last=True)
        .with_columns(
            began=began,
            after=eager.then("time").forward_fill().over("chip"),
            before=eager.then("time").backward_fill().over("chip"),
        )
        .filter(_REPLAYED)
    )
    clocked = pl.when(col("start_cycle").is_not_null())
    earliest = pl.max_horizontal(col("time").max(), clocked.then("after").min()) + 0.5
    latest = clocked.then("before").min() - 0.25
    estimate = col("began").min() if ghz else earliest
    times = lanes.group_by(_REPLAY).agg(
        time=pl.max_horizontal(earliest, pl.min_horizontal(estimate, latest)),
        began=col("began").min(),
    )
    return ops.filter(_REPLAYED).drop("time").join(times, on=_REPLAY, how="left", nulls_equal=True)
