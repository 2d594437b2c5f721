"""Putting a fresh result straight into the store, as `--db` asks."""

import math
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from tenspeed.compare.check import Check
from tenspeed.errors import TenspeedError
from tenspeed.formats.targets import TOTAL
from tenspeed.history.formats import gate
from tenspeed.history.formats.base import Given
from tenspeed.history.importing import runs_in
from tenspeed.history.store import runs as store
from tenspeed.history.store.database import open_database
from tenspeed.measure.git import current_branch, head_commit
from tenspeed.records import UNKNOWN, Run


@dataclass(frozen=True)
class Recorder:
    """Each method gives warnings: a result stands, whether or not it could be stored."""

    place: str
    testbed: str | None
    branch: str | None

    def __post_init__(self) -> None:
        with open_database(self.place, create=True):
            pass  # a wrong store is an error now, and not after hours of measuring

    def sweep(self, path: Path) -> list[str]:
        notes: list[str] = []
        runs = runs_in(path, self.given(UNKNOWN, commit=None), notes.append)
        return [f"For the history, {note}." for note in dict.fromkeys(notes)] + self.add(runs)

    def check(self, result: Check) -> list[str]:
        """Under the targets' keys, so that a series goes on when an op is inserted before it."""
        groups: dict[str, dict[str, dict[str, float]]] = {}
        for one in result.verdicts:
            # A total leaves out what failed, so it is no series.
            if one.kind != "new" and one.key != TOTAL:
                entry = groups.setdefault(one.group, {}).setdefault(one.key, {})
                entry[one.metric] = math.nan if one.measured_ns is None else one.measured_ns
        sample = result.sample
        board = sample.chip.board.name if sample.chip.board else UNKNOWN
        testbed = f"{board}x{sample.devices}" if sample.devices > 1 else board
        given = self.given(testbed, head_commit())
        workload = Path(result.targets.name).stem
        return self.add([gate.run_of(groups, workload, datetime.now(timezone.utc), given)])

    def given(self, testbed: str, commit: str | None) -> Given:
        branch = self.branch or current_branch()
        return Given(self.testbed, branch, commit, assumed_testbed=testbed)

    def add(self, runs: list[Run]) -> list[str]:
        try:
            with open_database(self.place, create=True) as database:
                store.add(database, runs)
        except TenspeedError as error:
            return [f"Not recorded: {error}"]
        return []
