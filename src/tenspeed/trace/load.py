"""From files to a `Trace`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl
from polars import col

from tenspeed.errors import TenspeedError
from tenspeed.hardware import Changes, board_named, boards_with
from tenspeed.ops.description import Description
from tenspeed.ops.family import Family
from tenspeed.trace.aside import with_set_up
from tenspeed.trace.chip import clock_ghz, identify
from tenspeed.trace.folders import RunFiles, every_run, newest_run, plan_at
from tenspeed.trace.holes import with_holes
from tenspeed.trace.lines_file import with_lines
from tenspeed.trace.merge import merge, ops_of
from tenspeed.trace.model import Trace
from tenspeed.trace.order import about_order, unsorted
from tenspeed.trace.phases import is_boundary
from tenspeed.trace.rows import classify, timed
from tenspeed.trace.source import Source, plain_csv
from tenspeed.trace.stale import with_doubtful_shapes
from tenspeed.trace.submeshes import find_submeshes, of_slowest, with_sent_ns
from tenspeed.trace.table import Table, no_rows, read_table
from tenspeed.units import numbered, percent

FIRST_ID = 2  # the header is row 1
_COMPILE_NS = 1_000_000  # even a kernel cached on disk takes longer to load; dispatch takes less
_ON_DEVICE = col("kind") == "device"


def load(
    *sources: Source,
    arch: str | None = None,
    boards: Changes | None = None,
    plan: str | os.PathLike[str] | None = None,
) -> Trace:
    """Read the ops CSV of a run, or one for each of its hosts.

    A source is a path (CSV, gzip, zip, xlsx, or a folder for the newest run below it), an open
    file, or "-" for standard input. `arch` names the board where the file cannot, and `boards`
    changes figures in the hardware table, as `[boards]` does in the settings. `plan` is a plan of
    the same workload, from which ops take their source lines.
    """
    return read_trace(sources, arch, boards or {}, plan=plan)


def load_runs(sources: Sequence[Source], plan: str | None = None) -> Iterator[Trace]:
    """Repeated runs, read as they are asked for. A folder stands for every run below it."""
    runs = [run for source in sources for run in every_run(source)]
    if twice := _named_twice(runs):
        raise TenspeedError(f"{twice} is named twice, which hides the noise. Name each run once.")
    return (_with_warnings(load(*run.hosts, plan=plan), [run]) for run in runs)


def load_newest(sources: Sequence[str], plan: str | None = None) -> Trace:
    """`load`, for a check: it warns of a folder whose other runs go unjudged."""
    warnings = [
        f"{source} has {len(runs):,} runs, and only the newest is judged. Give --all-runs to take "
        "them all as repeats."
        for source in sources
        if len(runs := every_run(source)) > 1
    ]
    trace = load(*sources, plan=plan)
    return replace(trace, warnings=(*warnings, *trace.warnings))


def read_trace(
    sources: tuple[Source, ...],
    arch: str | None,
    boards: Changes,
    *,
    details: bool = False,
    plan: str | os.PathLike[str] | None = None,
) -> Trace:
    """`load`, which with `details` also keeps the columns that only `tenspeed op` shows."""
    if not sources:
        raise TenspeedError("No trace was given. Name an ops_perf_results CSV.")
    if not (path := next(filter(None, map(plan_at, sources)), None)):
        parts = [*map(newest_run, sources)]
        if twice := _named_twice(parts):
            raise TenspeedError(f"{twice} is named twice. Name one trace for each host of the run.")
        trace = with_lines(_with_warnings(_trace_of(_tables(parts, details), arch, boards), parts))
        if plan is None:
            return trace
        from tenspeed.trace.matching import with_plan  # it needs numpy

        return with_plan(trace, plan)
    if plan is not None:
        raise TenspeedError(f"{path}: it is a plan, and has its own lines. Leave out --plan.")
    if len(sources) > 1:
        raise TenspeedError(f"{path}: a plan is a whole run. Name it alone, or give it as --plan.")
    from tenspeed.trace.plan_file import open_plan
    from tenspeed.trace.planned import table_of_plan, without_times

    own = open_plan(path)
    trace = without_times(_trace_of([table_of_plan(own)], own.board, boards), own)
    if arch and board_named(arch, boards_with(boards)).name != own.board:
        ignored = (
            f"--arch {arch} is ignored, since ttnn chose this plan's programs for a mock "
            f"{own.board}. For another board, give that flag to `tenspeed plan`."
        )
        return replace(trace, warnings=(ignored, *trace.warnings))
    return trace


def _named_twice(runs: list[RunFiles]) -> Source | None:
    seen = set()
    for source in (source for run in runs for source in run.hosts):
        place = os.path.realpath(source) if isinstance(source, str | Path) else source
        if place in seen:
            return source
        seen.add(place)
    return None


def _with_warnings(trace: Trace, parts: list[RunFiles]) -> Trace:
    warnings = [warning for part in parts for warning in part.warnings]
    return replace(trace, warnings=(*warnings, *trace.warnings))


def _tables(parts: list[RunFiles], details: bool) -> Iterator[Table]:
    for source in (source for part in parts for source in part.hosts):
        with plain_csv(source) as file:
            yield read_table(file, details)


def _trace_of(tables: Iterable[Table], arch: str | None, boards: Changes) -> Trace:
    names, frames, extras, warnings = [], [], [], []
    descriptions: list[Description] = []
    lost: set[int] = set()
    next_id, next_chip, host_chips = FIRST_ID, 0, 0
    for number, table in enumerate(tables):
        rows = unsorted(classify(table, next_id)).with_columns(
            order=pl.int_range(pl.len()) + next_id
        )
        warnings += table.warnings + _left_out(rows, table) + about_order(rows, table.name)
        lost |= {table.descriptions[desc].signature for desc in _lost(rows)}
        if table.details is not None:
            extras.append(table.details[rows["line"]].with_columns(rows["id"]))
        next_id += len(rows)
        rows = with_sent_ns(with_set_up(rows))
        rows = rows.filter(col("kind").is_in(["device", "host", "signpost"])).with_columns(
            file=number, chip=col("chip") + next_chip, desc=col("desc") + len(descriptions)
        )
        host_chips = max(host_chips, rows["chip"].drop_nulls().n_unique())
        next_chip = rows.select(col("chip").max()).item() + 1
        names.append(table.name)
        frames.append(rows)
        descriptions += table.descriptions

    rows = pl.concat(frames, how="diagonal")
    device = rows.filter(_ON_DEVICE)
    ghz = clock_ghz(device.head(20_000))
    chip, doubts = identify(device, ghz, arch, boards, host_chips)
    rows = (
        pl.concat([timed(device, ghz), rows.filter(~_ON_DEVICE)], how="diagonal")
        .drop("arch", "line", "start_cycle", "end_cycle")
        .sort("order")
        .with_columns(col("available_cores").fill_null(pl.lit(chip.cores, pl.Int64)))
    )
    if "step" not in rows.columns:
        rows = rows.with_columns(place=pl.lit(None, pl.Int64), step=pl.lit(None, pl.Int64))
    rows, ops = merge(rows.hstack(_labels(descriptions)[rows["desc"]]))
    devices = device["chip"].n_unique()
    submeshes = find_submeshes(rows, ops, devices)
    if submeshes.rows is not None:
        rows, ops = merge(submeshes.rows.drop("position"))
    warnings += [*doubts, *_unmatched(device), *_strangers(rows, names), *submeshes.warnings]
    trace = Trace(
        sources=tuple(names),
        chip=chip,
        devices=devices,
        warnings=tuple(warnings),
        rows=rows,
        ops=_completed(ops, descriptions),
        descriptions=descriptions,
        lost=frozenset(lost),
        details=pl.concat(extras, how="diagonal") if extras else None,
    )
    return trace if submeshes.rows is None else _timed_by_slowest_submesh(trace)


def _completed(ops: pl.DataFrame, descriptions: list[Description]) -> pl.DataFrame:
    return with_doubtful_shapes(_with_compile_time(with_holes(ops)), descriptions)


def _timed_by_slowest_submesh(trace: Trace) -> Trace:
    edges = [edge for one in trace.passes for edge in (one.start, one.stop)]
    edges += [signpost.position for signpost in trace.signposts if is_boundary(signpost.title)]
    ops = ops_of(of_slowest(trace.rows, edges)).with_columns(trace.ops["chips"])
    return replace(trace, ops=_completed(ops, trace.descriptions))


def _labels(descriptions: list[Description]) -> pl.DataFrame:
    feeds = any(d.kind == "device" and not d.is_prefetcher for d in descriptions)
    return pl.DataFrame(
        {
            "name": [description.name or "(unnamed)" for description in descriptions],
            "category": [description.category for description in descriptions],
            "collective": [d.family is Family.COLLECTIVE for d in descriptions],
            "beside": [feeds and d.is_prefetcher and d.kind == "device" for d in descriptions],
            "signature": pl.Series([d.signature for d in descriptions], dtype=pl.UInt64),
        }
    ).with_columns(col("signature").rank("dense"), name_key=col("name").rank("dense"))


def _with_compile_time(ops: pl.DataFrame) -> pl.DataFrame:
    """The cache-hit column is False on every real row, so go by a long wait before a first call."""
    host = pl.when(col("kind") == "host").then("host_ns").fill_null(0).cum_sum()
    host_before = host - pl.when(_ON_DEVICE).then(host).shift().forward_fill().fill_null(0)
    wait = col("gap_ns") - host_before
    # Before mesh dispatch, each chip compiled for itself.
    program = col("signature").cast(pl.Int64) * 2**20 + pl.when(col("chips") == 1).then(
        "chip"
    ).otherwise(0)
    first_call = program.is_first_distinct() & col("replay").is_null()
    return ops.with_columns(
        host_before_ns=host_before, compile_ns=pl.when(first_call & (wait > _COMPILE_NS)).then(wait)
    )


def _left_out(rows: pl.DataFrame, table: Table) -> list[str]:
    """Warnings for the rows that are not ops; an error if that leaves nothing."""
    junk = rows.filter(kind="junk").select("id", "desc").rows()
    if len(junk) == len(rows):
        raise no_rows(table.name)
    if not rows.select((_ON_DEVICE & col("kernel_ns").is_not_null()).any()).item():
        raise TenspeedError(
            f"{table.name}: it is an ops CSV with no device times, so the device profiler was "
            "off or no op ran on a chip. Profile again with `python -m tracy -r`, and give the "
            "ops_perf_results CSV of that run."
        )
    headers = {row for row, desc in junk if table.descriptions[desc].name.endswith("OP CODE")}
    unreplayed = rows.filter(kind="unreplayed")["id"].to_list()
    share = percent(100 * len(unreplayed) / len(rows))
    causes = [
        (headers, "a repeated header", "If separate runs were joined, the totals cover them all."),
        (
            {row for row, _ in junk} - headers,
            "what is not an op, or has its cells out of place",
            "If an op was there, the totals lack it: copy the file again.",
        ),
        (
            unreplayed,
            f"untimed ops, {share} of the file",
            "They were captured and never replayed, or the rows of their run were lost. If they "
            "did run, profile again with a larger --op-support-count.",
        ),
    ]
    return [
        f"{table.name}: skipped {what} ({numbered('row', ids)}). {advice}"
        for ids, what, advice in causes
        if ids
    ]


def _lost(rows: pl.DataFrame) -> pl.Series:
    """The `desc` of ops that no replay has, although it has those captured beside them."""
    unreplayed, captured = col("kind") == "unreplayed", col("kind") == "capture"
    if not rows.select(unreplayed.any()).item():
        return rows["desc"].clear()
    return rows.filter(unreplayed & captured.any().over((unreplayed | captured).rle_id()))[
        "desc"
    ].unique()


def _unmatched(device: pl.DataFrame) -> list[str]:
    if not device["call"].null_count() or device["chip"].n_unique() == 1:
        return []
    return [
        f"No call count in {numbered('row', device.filter(col('call').is_null())['id'])}, so "
        "chips were matched by op name alone, and an op may count twice. Give the original CSV."
    ]


def _strangers(rows: pl.DataFrame, names: list[str]) -> list[str]:
    if len(names) == 1:
        return []
    hosts = rows.filter(_ON_DEVICE).group_by("position").agg(col("file").n_unique())["file"]
    shared = int((hosts > 1).sum())
    if shared >= len(hosts) / 2:
        return []
    return [
        f"Several traces are read as the hosts of one run, but these share only {shared:,} of "
        f"{len(hosts):,} calls, so their times add up. Report on separate runs one at a time."
    ]
