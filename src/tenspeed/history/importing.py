"""Finding results in files and folders, and putting them in the store."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from tenspeed.drafts import draft_folder
from tenspeed.errors import TenspeedError
from tenspeed.formats.cells import check_names
from tenspeed.formats.dashboard import place_of
from tenspeed.formats.sweep import PREFIX
from tenspeed.formats.times import with_zone
from tenspeed.history.formats import sweep
from tenspeed.history.formats.base import Given, Note, load
from tenspeed.history.formats.table import format_of, has_known_suffix, recognising, summarised
from tenspeed.history.model import History
from tenspeed.history.read import read_trends
from tenspeed.history.store import runs as store
from tenspeed.history.store.copying import copy_store, stores_among
from tenspeed.history.store.database import open_database
from tenspeed.output.terminal import progress
from tenspeed.records import MAIN, UNKNOWN, Run
from tenspeed.units import count, listing

# Files that lie beside results: the dashboard's indexes and copies, a suite's state, a sweep's
# CSV, and the profiler's output.
_BY_PRODUCT = re.compile(
    rf"(?:index|suite)\.json|latest_.*\.json|(?:.*{PREFIX}|ops_perf_results|profile_log).*\.csv"
)
_MAX_VALUE = 1e30  # far above any measurement, and safe to square
_YEARS = range(1970, 3000)


@dataclass
class Imported:
    counts: Counter[str] = field(default_factory=Counter)  # as `store.add` gives them
    runs: int = 0  # now in the store
    broken: list[str] = field(default_factory=list)
    oddities: dict[str, dict[Path, None]] = field(default_factory=lambda: defaultdict(dict))

    def note(self, path: Path, oddity: str) -> None:
        self.oddities[oddity][path] = None

    @property
    def outcomes(self) -> dict[str, int]:
        return {what: self.counts[what] for what in ("added", "replaced", "changed", "known")}

    @property
    def line(self) -> str:
        told = ", ".join(f"{n:,} {what}" for what, n in self.outcomes.items() if n)
        return f"The history has {count(self.runs, 'run')}: {told or 'none added'}."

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


def import_paths(paths: Sequence[Path | str], place: str, given: Given) -> Imported:
    result = Imported()
    stores = stores_among(paths, given)
    local = [Path(path) for path in paths if str(path) not in stores]
    found, of_model = _sorted_out(local, given, result) if local else ([], ())

    def runs() -> Iterator[Run]:
        yield from of_model
        for path in progress(found, "Importing"):
            try:
                yield from runs_in(path, given, partial(result.note, path))
            except TenspeedError as error:
                result.broken.append(str(error))

    with open_database(place, create=True) as database:
        for other in stores:
            result.counts += copy_store(other, database)
        result.counts += store.add(database, runs())
        result.runs = store.count_runs(database)
    return result


def _sorted_out(
    paths: list[Path], given: Given, result: Imported
) -> tuple[list[Path], Iterable[Run]]:
    """The files of results, and the runs of the traces and plans."""
    found = {path: _files(path) for path in paths}
    results = [file for files in found.values() for file in files]
    if results and not given.workload and all(map(Path.is_dir, paths)):
        return results, ()  # with no need of the libraries that read a trace, which load slowly
    from tenspeed.history.workloads.importing import holds_model_run, model_runs, no_workload

    traced = [*filter(holds_model_run, paths)]
    if traced and given.workload:
        others = [file for path in paths if path not in traced for file in found[path]]
        return others, model_runs(traced, given, result.note, result.broken)
    if named := [path for path in traced if not results or path in results]:
        raise no_workload(named[0])
    if not results:
        raise TenspeedError(
            f"{listing([*map(str, paths)], 3)}: there is no result there. Name JSON or CSV "
            "results, traces or plans, or their folder."
        )
    return results, ()


def history_of(files: Mapping[str, Path]) -> History:
    """Each file as a testbed of that name, in a store that is not kept."""
    with draft_folder() as folder:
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
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(filter(_is_result, found))


def _is_result(path: Path) -> bool:
    """Whether a file that was found in a folder is to be imported."""
    if not has_known_suffix(path) or _is_placeholder(path):
        return False
    if path.name.endswith("_stacked.csv") and path.is_file():  # as tt-perf-report names its summary
        with suppress(TenspeedError):
            return not summarised(load(path))
    if not _BY_PRODUCT.fullmatch(path.name):
        return True
    # A name must not hide a file that a format recognises, unless it is a copy of a sweep.
    try:
        return path.is_file() and any(one is not sweep.FORMAT for one in recognising(load(path)))
    except TenspeedError:
        return False


def _is_placeholder(file: Path) -> bool:
    """A sweep or a merge reserves its name with an empty file, which stays if it is killed."""
    try:
        return file.match(f"{PREFIX}*_partial.json") and not file.stat().st_size
    except OSError:  # it has just finished
        return True


def runs_in(path: Path, given: Given, note: Note) -> list[Run]:
    """The runs in a file of any known format."""
    testbed, branch = place_of(path)
    given = replace(
        given, assumed_testbed=testbed or given.assumed_testbed, branch=given.branch or branch
    )
    file = load(path)
    kind = format_of(file)
    try:
        runs = [_checked(run, path) for run in kind.read(file, given, note)]
    # A reader that meets data of the wrong shape raises one of these.
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise TenspeedError(
            f"{path}: it is no {kind.name} ({error}). Copy it again, or move it away."
        ) from error
    if given.workload:
        runs = [msgspec.structs.replace(run, workload=given.workload) for run in runs]
    try:
        check_names(() if file.content.isascii() else _names(runs), file.content)
    except ValueError as error:
        raise TenspeedError(f"{path}: {error}.") from error
    if not all(run.measurements for run in runs):
        note("a run in it has no measurement")
    if any(run.testbed == UNKNOWN for run in runs):
        note("nothing names its testbed, so it is `unknown`; give --testbed")
    return runs


def _names(runs: list[Run]) -> Iterator[str]:
    for run in runs:
        yield from (run.testbed, run.branch, run.workload, run.method, run.commit, run.config or "")
        for one in run.measurements:
            yield from (one.test, one.metric, one.unit)


def _checked(run: Run, path: Path) -> Run:
    """What the store needs of any format's run."""
    in_range = all(abs(value) <= _MAX_VALUE for one in run.measurements for value in one.samples)
    if run.time.year not in _YEARS or not in_range:
        raise TenspeedError(f"{path}: a time or a value in it is out of range. Correct it.")
    return msgspec.structs.replace(run, time=with_zone(run.time))
