"""The one figure that a bisection reads from a model's trace or plan.

An op is found by aligning the run with the one in which the history saw it, so it does not matter
which other ops a commit has.
"""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tenspeed.bisect.gauges import Unmeasurable
from tenspeed.formats.outline import OutlineOp
from tenspeed.history.workloads.follow import partners
from tenspeed.history.workloads.lineup import OTHER_METRICS, Lineup, described, sums_of
from tenspeed.history.workloads.record import Reading
from tenspeed.ops.differences import Difference, differences, every_difference


@dataclass(frozen=True)
class Calls:
    """Those of one op, in a run that the history has."""

    lineup: Lineup
    times_ns: list[float]  # of all its calls, which tell twins apart
    own: list[int]

    def found_in(self, run: Reading) -> list[tuple[OutlineOp, OutlineOp, float]]:
        """For each that the run has: the op as it was, as it is there, and its time."""
        pairs = partners(run.lineup, np.array(run.values), self.lineup, np.array(self.times_ns))
        return [
            (_op(self.lineup, call), _op(run.lineup, pairs[call]), run.values[pairs[call]])
            for call in self.own
            if call in pairs
        ]

    def times_in(self, run: Reading) -> list[float]:
        """An op on other shapes is another op, though it has taken this one's place."""
        return [ns for was, now, ns in self.found_in(run) if _sizes(was) == _sizes(now)]


@dataclass(frozen=True)
class Sum:
    """The total, a category or a kind of layer; or else the gaps, or a peak of memory."""

    test: str
    metric: str

    def of(self, run: Reading) -> float:
        if self.metric in OTHER_METRICS:
            values = [one.samples[0] for one in run.others if one.metric == self.metric]
        else:
            calls = sums_of(run.lineup, run.lineup.groups()).get(self.test, [])
            values = [run.values[call] for call in calls]
        if not (any(values) or run.sample.planned):
            raise Unmeasurable(f"has no time for {self.test}")
        return sum(values)


@dataclass(frozen=True)
class OpTime:
    """Of one call, in the mean."""

    calls: Calls

    def of(self, run: Reading) -> float:
        if times := [*filter(None, self.calls.times_in(run))]:
            return fmean(times)
        raise Unmeasurable("does not have the op, or has no time for it")


@dataclass(frozen=True)
class OpCount:
    """How many calls of an added or removed op are there."""

    calls: Calls

    def of(self, run: Reading) -> float:
        return len(self.calls.times_in(run))


@dataclass(frozen=True)
class NewSettings:
    """How many of an op's new settings are there, over all its calls. Others do not count."""

    calls: Calls
    new: tuple[Difference, ...]

    def of(self, run: Reading) -> float:
        if not (found := self.calls.found_in(run)):
            raise Unmeasurable("does not have the op")
        tell = every_difference if run.sample.planned else differences
        wanted, there = {(one.what, one.where) for one in self.new}, 0
        for was, now, _ in found:
            unlike = tell(described(now), described(was), (now.cores, was.cores))
            there += len(wanted - {(one.what, one.where) for one in unlike})
        return there


Figure = Sum | OpTime | OpCount | NewSettings


def _op(lineup: Lineup, call: int) -> OutlineOp:
    return lineup.ops[lineup.order[call]]


def _sizes(op: OutlineOp) -> str:
    return described(op).input_sizes
