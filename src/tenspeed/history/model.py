"""What the history's commands work from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tenspeed.errors import TenspeedError
from tenspeed.formats.outline import CallSite
from tenspeed.history.detect.steps import Detection
from tenspeed.history.workloads.ops import ModelOps
from tenspeed.records import KERNEL_TIME, digest

FAILURE_WEIGHT = 0.2  # in ranking, a test that fails or is gone counts as about a 20% slowdown
# In ranking, these count for less than a lasting slowdown of the same size.
WEIGHTS = {"jump": 0.7, "odd": 0.05, "faster": 0.2}


@dataclass(frozen=True)
class Series:
    test: str
    metric: str
    unit: str
    higher_is_better: bool


@dataclass(frozen=True, eq=False)
class Track:
    """Runs that can be compared, in the order of their times."""

    testbed: str
    workload: str  # a model; nothing for a sweep
    method: str
    label: str  # the testbed, and what tells this track from its others
    times: list[datetime]  # UTC
    commits: list[str]
    series: list[Series]
    samples: NDArray[np.float64] = field(repr=False)  # (series, run, sample), NaN where none
    failures: dict[tuple[int, int], str] = field(repr=False)  # by series and run, with no sample
    aside: Sequence[datetime] = ()  # runs that came, and that a person set aside
    commands: Sequence[str | None] = ()  # of each run, as in `Run`
    hosts: Sequence[str | None] = ()  # likewise
    ops: ModelOps | None = field(default=None, repr=False)  # if its runs are traces or plans
    # (series, run): what the run's host multiplies a figure by, where hosts take turns.
    host_factors: NDArray[np.float64] | None = field(default=None, repr=False)

    @cached_property
    def levelled(self) -> NDArray[np.float64]:
        """The samples as the usual host would have measured them. Changes are found in these."""
        factors = self.host_factors
        return self.samples if factors is None else self.samples / factors[:, :, None]

    @cached_property
    def has_many_hosts(self) -> bool:
        return len({*self.hosts}) > 1


@dataclass(frozen=True)
class ChangedOp:
    """The op of a model that a change is about."""

    name: str
    inputs: str  # their sizes
    calls: int  # in one pass
    source: CallSite | None
    edit: str | None = None  # added, removed or changed
    differences: tuple[str, ...] = ()  # of one that changed, in words


@dataclass(frozen=True)
class SeriesChange:
    """A change in one series: a step, jump or creep, or a test that fails or is gone."""

    testbed: str
    track: str  # its label
    test: str
    metric: str
    unit: str
    time: datetime  # of the first run at the new level
    commit: str
    previous_commit: str
    before: float | None = None  # none of these for a test that fails or is gone
    after: float | None = None
    percent: float | None = None  # positive is slower; none for a rise from 0
    confidence: float | None = None
    noise_percent: float | None = None  # of one run
    open: bool = True  # it is slower, and has not come back
    confirmed: datetime | None = None  # the time of its third run
    undone: datetime | None = None  # the time of the first run back at the old level
    reason: str | None = None  # of a failure
    workload: str = ""
    left_percent: float | None = None  # of an open change that has come part of the way back
    since: datetime | None = None  # when a creep began
    host_move: str | None = None  # "alder to birch", if it came with a move to another machine
    # The rest are of a model. An op's `before` and `after` are of one call.
    method: str | None = None  # trace or plan
    op: ChangedOp | None = None
    delta_ns: float | None = None  # the time that it adds to a pass

    @property
    def is_worse(self) -> bool:
        if self.percent is not None:
            return self.percent > 0
        return not self.op or self.op.edit == "added"

    @property
    def subject(self) -> str:
        """Its test, told from those of other models."""
        return f"{self.workload} ({self.method}): {self.test}" if self.method else self.test


@dataclass(frozen=True)
class Mark:
    """A person's triage of an event."""

    word: str  # acknowledged, expected or noise
    note: str | None
    link: str | None
    time: datetime


@dataclass(frozen=True)
class Action:
    text: str  # a sentence, which ends in a colon
    command: str


@dataclass(frozen=True)
class Event:
    """What a reader looks at: all that happened at one commit."""

    id: str
    kind: str  # step, jump (provisional), creep, failing, vanished, odd (one night), outage or gap
    testbed: str  # or several, with commas between
    time: datetime
    commit: str
    previous_commit: str  # equal to `commit` if the code did not change
    title: str  # "76 tests slower, by a median of 7.1%"
    importance: float
    open: bool
    whole_testbed: bool
    changes: list[SeriesChange]  # the open first, and the largest; none for an outage or a gap
    tracks: Sequence[str] = ()  # their labels
    confirmed: datetime | None = None  # when the last of it was known to hold
    fixed: bool = False  # the level has returned, or the tests pass again
    mark: Mark | None = None
    workload: str = ""  # or several, with commas between
    large: bool = False  # enough of it is open that it is shown however old it is
    action: Action | None = None  # what to do next

    @property
    def of_model(self) -> bool:
        """Whether it is about a model's traces or plans."""
        return bool(self.changes and self.changes[0].method)


@dataclass(frozen=True, eq=False)
class History:
    branch: str
    tracks: list[Track]
    detections: list[Detection]  # one for each track
    events: list[Event]  # the most important first
    warnings: list[str]

    def event(self, name: str) -> Event:
        """By its id, or enough of the start of it."""
        found = [event for event in self.events if name and event.id.startswith(name)]
        if len(found) == 1:
            return found[0]
        raise TenspeedError(
            f"No event has the id {name!r}. Take one from `tenspeed history changes --all`."
        )


def event_id(*parts: object) -> str:
    return digest(*map(str, parts))[:8]


def name_of(test: str, metric: str) -> str:
    return test if metric in (KERNEL_TIME, "value") else f"{test}: {metric}"
