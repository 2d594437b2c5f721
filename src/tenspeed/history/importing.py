"""Finding results in files and folders, and putting them in the store."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from tenspeed.errors import TenspeedError
from tenspeed.formats.benchmark import read_benchmark
from tenspeed.formats.dashboard import place_of
from tenspeed.formats.model_reports import is_model_report, read_model_report
from tenspeed.formats.sweep import MAX_BYTES, PREFIX, parse_sweep
from tenspeed.history.formats import as_runs
from tenspeed.history.formats.as_runs import Given, Note
from tenspeed.history.formats.plain_csv import read_plain_csv
from tenspeed.history.model import History
from tenspeed.history.read import read_trends
from tenspeed.history.store import runs as store
from tenspeed.history.store.database import open_database
from tenspeed.output.terminal import progress
from tenspeed.records import MAIN, UNKNOWN, Run
from tenspeed.units import count, listing

# In a folder: the dashboard's indexes and copies, a sweep's CSV, and what else we write there.
_NOT_RESULTS = re.compile(
    rf"(?:index|suite)\.json|latest_.*\.json|(?:.*{PREFIX}|ops_perf_results|profile_log).*\.csv|\..*"
)
_LARGEST = 1e30  # far above any measurement, and safe to square
_GATE = dict[str, dict[str, dict[str, float]]]


@dataclass
class Imported:
    counts: Counter[str] = field(default_factory=Counter)  # as `store.add` gives them
    runs: int = 0  # now in the store
    broken: list[str] = field(default_factory=list)
    oddities: dict[str, dict[Path, None]] = field(default_factory=lambda: defaultdict(dict))

    def note(self, path: Path, oddity: str) -> None:
        self.oddities[oddity][path] = None

    @property
    def warnings(self) -> list[str]:
        said = [
            f"{count(len(paths), 'file')} ({listing([path.name for path in paths], 1)}): {oddity}."
            for oddity, paths in self.oddities.items()
        ]
        if changed := self.counts["changed"]:
            said.append(
                f"{count(changed, 'run')} came again with other figures. The later import counts."
            )
        return said


def import_paths(paths: Sequence[Path], place: str, given: Given) -> Imported:
    result = Imported()
    found = [file for path in paths for file in _files(path)]
    if not found:
        raise TenspeedError(
            f"{listing([*map(str, paths)], 3)}: there is no result there. Name JSON or CSV "
            "results, or their folder. A trace is recorded by `tenspeed check --db`."
        )

    def runs() -> Iterator[Run]:
        for path in progress(found, "Importing"):
            try:
                yield from runs_in(path, given, partial(result.note, path))
            except TenspeedError as error:
                result.broken.append(str(error))

    with open_database(place, create=True) as database:
        result.counts = store.add(database, runs())
        result.runs = store.count_runs(database)
    return result


def history_of(files: Mapping[str, Path]) -> History:
    """Each file as a testbed of that name, in a store that is not kept."""
    with TemporaryDirectory(prefix="tenspeed-") as folder:
        place = f"{folder}/compared.db"
        for name, path in files.items():
            done = import_paths([path], place, Given(name, MAIN))
            if done.broken:
                raise TenspeedError(done.broken[0])
        found = read_trends(place, MAIN, ())
    if lacking := files.keys() - {track.testbed for track in found.tracks}:
        raise TenspeedError(
            f"{files[min(lacking)]}: it holds no finished run. Name a whole result."
        )
    return found


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise TenspeedError(f"{path}: there is no such file or folder. Check the path.")
    if not path.is_dir():
        return [path]
    found = []
    for folder, inner, names in os.walk(path):
        inner[:] = [name for name in inner if not name.startswith(".")]
        wanted = (n for n in names if n.lower().endswith((".json", ".csv")))
        found += [Path(folder, name) for name in wanted if not _NOT_RESULTS.fullmatch(name)]
    return sorted(file for file in found if not _is_placeholder(file))


def _is_placeholder(file: Path) -> bool:
    """A sweep or a merge holds its name with an empty file, which stays if it is killed."""
    try:
        return file.match(f"{PREFIX}*_partial.json") and not file.stat().st_size
    except OSError:  # it has just finished
        return True


def runs_in(path: Path, given: Given, note: Note) -> list[Run]:
    """Its kind is told by its content."""
    testbed, branch = place_of(path)
    given = replace(
        given, assumed_testbed=testbed or given.assumed_testbed, branch=given.branch or branch
    )
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        modified = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
    except OSError as error:
        raise TenspeedError(f"{path}: cannot read it ({error.strerror}). Check it.") from error
    if len(content) > MAX_BYTES:
        raise TenspeedError(f"{path}: it is over {MAX_BYTES // 2**20} MiB, the limit. Split it.")
    if path.suffix.lower() == ".json" or content.lstrip()[:1] == b"{":
        runs = [_of_json(path, content, modified, given, note)]
    elif is_model_report(path):
        report = read_model_report(path)
        runs = as_runs.of_model_report(report, given)
        if report.warnings:
            note("its thresholds are shifted, and some columns may be left out")
    else:
        runs = read_plain_csv(path, content, modified, given, note)
    for run in runs:
        largest = max(
            (max(map(abs, one.samples)) for one in run.measurements if one.samples), default=0
        )
        if not 1970 <= run.time.year < 3000 or largest > _LARGEST:
            raise TenspeedError(f"{path}: a time or a value in it is out of range. Correct it.")
    if not all(run.measurements for run in runs):
        note("a run in it has no measurement")
    if any(run.testbed == UNKNOWN for run in runs):
        note("nothing names its testbed, so it is `unknown`; give --testbed")
    return runs


def _of_json(path: Path, content: bytes, modified: datetime, given: Given, note: Note) -> Run:
    try:
        document: Any = json.loads(content)
        keys = document.keys() if isinstance(document, dict) else ()
        if "metadata" in keys or "results" in keys:
            run = as_runs.of_sweep(parse_sweep(path, document), content, given, note)
            if "_partial" in path.name and not run.aside:
                note("it is unfinished, so it is stored but is in no series")
                return msgspec.structs.replace(run, aside="it is unfinished")
            return run
        if "measurements" in keys:
            return as_runs.of_benchmark(read_benchmark(path), given)
        groups = msgspec.convert(document, _GATE)
        if any("margin" in name for g in groups.values() for e in g.values() for name in e):
            raise ValueError("it holds targets")
        run = as_runs.of_gate(
            groups, path.stem.removeprefix("device_perf_measurements_"), modified, given
        )
        if not run.measurements:
            raise ValueError("it holds no measurement")
    except (ValueError, RecursionError, OverflowError) as error:
        raise TenspeedError(
            f"{path}: it is no sweep result, benchmark record or measurements export ({error}). "
            "Copy it again, or move it away."
        ) from error
    return run
