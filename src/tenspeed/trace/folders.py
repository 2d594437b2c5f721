"""Which traces a folder stands for.

The profiler writes each run to `reports/<date>/ops_perf_results_<date>.csv`. Under tt-run every
host does so in a folder of its own, as in `ttrun/rank0/reports/<date>/`, so a run is many files.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from tenspeed.errors import TenspeedError
from tenspeed.trace.source import PLAN_MAGIC, Source, is_trace
from tenspeed.units import numbered

_PROFILERS_NAME = re.compile(r"ops_perf_results(?:_.*\d)?\.csv")
_SUFFIXES = (".csv", ".gz", ".zip", ".xlsx")
_RANK = re.compile(r"rank(\d{1,6})")
_DATE = re.compile(r"\d{4}(?:_\d\d){5}")


@dataclass(frozen=True)
class RunFiles:
    hosts: tuple[Source, ...]
    warnings: tuple[str, ...] = ()


def plan_at(source: Source) -> Path | None:
    """The plan that it names, if it is one, or a folder whose newest run is one."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    with suppress(OSError):
        if path.is_dir():
            # The profiler's traces come first, since only they have times.
            if any(map(_counts, _files(path))):
                return None
            plans = filter(plan_at, filter(Path.is_file, path.rglob("*.jsonl")))
            return max(plans, key=lambda plan: (plan.stat().st_mtime, plan), default=None)
        if path.is_file():
            with path.open("rb") as file:
                return path if PLAN_MAGIC in file.read(64) else None
    return None


def newest_run(source: Source) -> RunFiles:
    """The newest run below a folder; or else the source itself."""
    if not (folder := _as_folder(source)):
        return RunFiles((source,))
    try:
        files = sorted(_files(folder), key=lambda path: (path.stat().st_mtime, path), reverse=True)
        newest = next(filter(_counts, files), None)
        if newest is None:
            raise _no_trace(folder)
        rank = _rank_folder(newest, folder)
        return _ranked_runs(rank.parent)[-1] if rank else RunFiles((newest,))
    except OSError as error:
        raise TenspeedError(f"{folder}: cannot read it ({error.strerror}). Try again.") from error


def every_run(source: Source) -> list[RunFiles]:
    """Every run below a folder, in the order of their paths; or else the source itself."""
    if plan := plan_at(source):  # plans have no noise, so one stands for all
        return [RunFiles((plan,))]
    if not (folder := _as_folder(source)):
        return [RunFiles((source,))]
    runs: dict[Path, list[RunFiles]] = {}
    for path in filter(_counts, _files(folder)):
        if not (rank := _rank_folder(path, folder)):
            runs[path] = [RunFiles((path,))]
        elif rank.parent not in runs:
            runs[rank.parent] = _ranked_runs(rank.parent)
    if not runs:
        raise _no_trace(folder)
    return [run for some in runs.values() for run in some]


def _as_folder(source: Source) -> Path | None:
    if isinstance(source, str | os.PathLike) and source != "-":
        with suppress(OSError):  # reading it will say what is wrong
            return Path(source) if Path(source).is_dir() else None
    return None


def _files(folder: Path) -> list[Path]:
    files = (p for p in folder.rglob("*") if p.suffix.lower() in _SUFFIXES and p.is_file())
    return sorted(files, key=lambda path: path.parts)


def _counts(path: Path) -> bool:
    """A file with the profiler's name does even if unusable: say so, and report no older run."""
    return bool(_PROFILERS_NAME.fullmatch(path.name)) or is_trace(path)


def _no_trace(folder: Path) -> TenspeedError:
    return TenspeedError(
        f"{folder}: there is no ops CSV in or below this folder. Name the profiler's output "
        "folder, or its ops_perf_results_<date>.csv."
    )


def _rank_folder(path: Path, top: Path) -> Path | None:
    """The host's folder that a file is in, if that is below `top`.

    Hosts count from 0, which tells them from runs of a LoRA model in `rank8` and `rank16`.
    """
    for folder in (top / inner for inner in path.relative_to(top).parents):
        if folder != top and _RANK.fullmatch(folder.name):
            under_tt_run = folder.parent.resolve().name == "ttrun"
            if under_tt_run or (folder.parent / "rank0").is_dir():
                return folder
    return None


def _ranked_runs(parent: Path) -> list[RunFiles]:
    """The runs in a folder of ranks, oldest first. Each host dates its own report."""
    ranks = {
        int(named[1]): sorted(filter(_counts, _files(folder)), key=_made_at)
        for folder in parent.iterdir()
        if (named := _RANK.fullmatch(folder.name)) and folder.is_dir()
    }
    fullest = max(ranks.values(), key=len)
    runs: dict[int, dict[int, Path]] = defaultdict(dict)
    for rank, paths in sorted(ranks.items()):
        for nth, path in enumerate(paths):
            # A host that missed a run has fewer reports, and each goes with the nearest in time.
            run = nth if len(paths) == len(fullest) else _nearest(fullest, path)
            runs[run][rank] = path
    expected = {*ranks, *range(max(ranks))}
    return [
        RunFiles(tuple(hosts.values()), _about_absent(parent, expected - hosts.keys()))
        for _, hosts in sorted(runs.items())
    ]


def _made_at(path: Path) -> float:
    """By the date in its path, which survives a copy."""
    with suppress(IndexError, ValueError):
        date = _DATE.findall(f"{path.parent.name}/{path.name}")[-1]
        return datetime.strptime(date, "%Y_%m_%d_%H_%M_%S").timestamp()
    return path.stat().st_mtime


def _nearest(paths: list[Path], to: Path) -> int:
    return min(range(len(paths)), key=lambda n: abs(_made_at(paths[n]) - _made_at(to)))


def _about_absent(parent: Path, ranks: Iterable[int]) -> tuple[str, ...]:
    if not ranks:
        return ()
    return (
        f"{parent}: this run has no trace from {numbered('rank', ranks)}, so a slower host may be "
        "missing from the totals. Copy each host's reports here.",
    )
