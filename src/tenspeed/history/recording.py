"""Putting a fresh result straight into the store, as `--db` asks."""

import math
import shlex
import socket
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path

import msgspec
import sqlalchemy as sa

from tenspeed.compare.check import Check
from tenspeed.errors import TenspeedError
from tenspeed.formats.targets import TOTAL
from tenspeed.history.formats import gate
from tenspeed.history.formats.base import Given
from tenspeed.history.importing import runs_in
from tenspeed.history.store import runs as store
from tenspeed.history.store import schema
from tenspeed.history.store.database import open_database
from tenspeed.history.workloads.record import run_of, testbed_of
from tenspeed.measure.git import ask, current_branch, head_commit
from tenspeed.records import GATE, UNKNOWN, Run
from tenspeed.trace.model import Trace


@dataclass(frozen=True)
class Recorder:
    """Each method but `model` gives warnings: a result stands, whether or not it is stored."""

    place: str
    testbed: str | None
    branch: str | None
    workload: str | None = None

    def __post_init__(self) -> None:
        with open_database(self.place, create=True):
            pass  # a wrong store is an error now, and not after hours of measuring

    def file(self, path: Path) -> list[str]:
        """A result that was just written, such as a sweep's or a benchmark record."""
        notes: list[str] = []
        runs = runs_in(path, self.given(UNKNOWN, commit=None), notes.append)
        return [f"For the history, {note}." for note in dict.fromkeys(notes)] + self.add(runs)

    def traces(self, traces: Iterable[Trace], workload: str, command: Sequence[str]) -> list[str]:
        try:
            return self.model(traces, workload, command)
        except TenspeedError as error:
            return [f"Not recorded: {error}"]

    def model(self, traces: Iterable[Trace], workload: str, command: Sequence[str]) -> list[str]:
        """Repeats of one run of a model. Raises unless the run joins its series."""
        notes: list[str] = []
        given = self.given(UNKNOWN, head_commit())
        given = replace(given, time=datetime.now(timezone.utc))
        run = run_of(traces, workload, given, notes.append, shlex.join(command) or None)
        self._store([msgspec.structs.replace(run, host=socket.gethostname())])
        if run.aside:
            raise TenspeedError(f"the run is left out of the series: {run.aside}. Profile again.")
        return [f"For the history, {note}." for note in notes]

    def check(self, result: Check) -> list[str]:
        """Under the targets' keys, so that a series goes on when an op is inserted before it."""
        groups: dict[str, dict[str, dict[str, float]]] = {}
        for one in result.verdicts:
            # A total leaves out what failed, so it is no series.
            if one.kind != "new" and one.key != TOTAL:
                entry = groups.setdefault(one.group, {}).setdefault(one.key, {})
                entry[one.metric] = math.nan if one.measured_ns is None else one.measured_ns
        given = self.given(testbed_of(result.sample), head_commit())
        path = Path(result.targets.name).resolve()
        top = ask("rev-parse", "--show-toplevel", cwd=path.parent)
        own = str(path.relative_to(top) if top else Path(*path.parts[-2:]))
        command = shlex.join(["tenspeed", "check", "--targets", own])
        try:
            taken = self._first_command(path.stem, given.testbed_of(None)) not in (None, command)
        except TenspeedError as error:
            return [f"Not recorded: {error}"]
        # Of two targets files with one name, the first to be recorded keeps it.
        workload = self.workload or (own if taken else path.stem)
        run = gate.run_of(groups, workload, datetime.now(timezone.utc), given)
        return self.add([msgspec.structs.replace(run, command=command)])

    def _first_command(self, workload: str, testbed: str) -> str | None:
        runs = schema.runs
        own = sa.select(runs.c.command).filter_by(workload=workload, testbed=testbed, method=GATE)
        with open_database(self.place, create=True) as database, database.reading() as connection:
            first = own.where(runs.c.command.is_not(None)).order_by(runs.c.measured_at).limit(1)
            command: str | None = connection.scalar(first)
        return command

    def given(self, testbed: str, commit: str | None) -> Given:
        branch = self.branch or current_branch()
        return Given(self.testbed, branch, commit, assumed_testbed=testbed, workload=self.workload)

    def add(self, runs: list[Run]) -> list[str]:
        try:
            self._store(runs)
        except TenspeedError as error:
            return [f"Not recorded: {error}"]
        return []

    def _store(self, runs: list[Run]) -> None:
        with open_database(self.place, create=True) as database:
            store.add(database, runs)
