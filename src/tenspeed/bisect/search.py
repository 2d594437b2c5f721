"""Noisy bisection: which commit to measure next, and when to stop.

1. A sequential rank-sum test checks that the two ends differ, on 12, 24 and then 48 samples each.
2. evidence.py gives the probability of a step in each gap between measured commits. The search
   takes the gap with the largest expected rise.
3. If an end of that gap may be on the wrong side of the step, it is sampled again. Otherwise the
   middle of the gap is measured.
4. It stops when the gap is between neighbouring commits, with a probability of 99%.

Commits are numbered from 0, the good one. For example, if commits 0 to 4 take 100 and commits 5 to
8 take 110, it measures 0 and 8, then 4, 6 and 5, and names commit 5.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from tenspeed.bisect.evidence import Gap, gaps, level, rank_score

MAX_SAMPLES = 48  # of one commit
_MIN_SAMPLES = 3  # of one commit, so that one outlier cannot decide
_END_SAMPLES = 12, 24, MAX_SAMPLES  # of each end, in each round of the test
_SIGNIFICANT_Z = 3.1  # two-sided p = 0.002 in each round
_FUTILE_Z = 1  # below this after two rounds, a third is unlikely to show anything
_MIN_CONFIDENCE = 0.99  # that the step is in a gap, to name its commit
_MIN_CHANCE_TO_SPLIT = 0.5  # that the step is in a gap, to build a commit inside it
# A sample costs little beside a build. So the commit that is built is sampled until its chance of
# being on the wrong side would be this small, even if the step turned out to be right next to it.
_MAX_DOUBT = 0.005
# Going back to a commit costs a build, so the built one must have this many times its samples.
_REBUILD_SAMPLE_RATIO = 3
_SAME_LEVEL_SHARE = 0.25  # of the step: commits this close are pooled to estimate its size


@dataclass(frozen=True)
class Found:
    """The step is after commit `before`, and no later than `after`."""

    # found: one commit is named
    # same: the ends do not differ
    # hidden: the step is among skipped commits
    # unclear: it is too noisy, or spread over many commits
    # unmeasured: an end was skipped
    verdict: str
    before: int
    after: int
    percent: float | None = None  # of that step; positive is higher
    whole_percent: float | None = None  # between the ends
    confidence: float | None = None  # from 0 to 1, that the step is there


@dataclass
class _Samples:
    measure: Callable[[int], float | None]
    logs: dict[int, list[float]] = field(default_factory=dict)
    skipped: set[int] = field(default_factory=set)
    built: int = 0

    def take(self, commit: int, upto: int = 0) -> None:
        """Takes one sample, and more until the commit has `upto`."""
        self.built = commit
        while (value := self.measure(commit)) is not None:
            self.logs.setdefault(commit, []).append(math.log(value))
            if len(self.logs[commit]) >= upto:
                return
        self.skipped.add(commit)

    def can_take(self, commit: int) -> bool:
        return commit not in self.skipped and len(self.logs[commit]) < MAX_SAMPLES


def search(last: int, measure: Callable[[int], float | None]) -> Found:
    """`measure` gives a new positive sample of a commit, or None to skip it from then on.

    The search is deterministic, so replaying stored samples resumes it.
    """
    samples, ends = _Samples(measure), [0, last]
    for size in _END_SAMPLES:
        for end in ends:
            samples.take(end, size)
            if samples.skipped:
                return Found("unmeasured", 0, last)
        ends.reverse()  # start the next round with the end that is already built
        score = rank_score(samples.logs[0], samples.logs[last])
        whole = level(samples.logs[last]) - level(samples.logs[0])
        if abs(score) >= _SIGNIFICANT_Z and score * whole > 0:
            return _narrow(samples, last, whole)
        if size > _END_SAMPLES[0] and abs(score) < _FUTILE_Z:
            break
    return Found("same", 0, last, whole_percent=_percent(whole))


def exact_search(last: int, measure: Callable[[int], float | None]) -> Found:
    """For a figure with no noise: each commit is measured once, and the largest step is found."""
    values, skipped = dict[int, float](), set[int]()
    for end in (0, last):
        if (value := measure(end)) is None:
            return Found("unmeasured", 0, last)
        values[end] = value
    if not (whole := values[last] - values[0]):
        return Found("same", 0, last)
    while True:
        a, b = max(pairwise(sorted(values)), key=lambda g: whole * (values[g[1]] - values[g[0]]))
        if (commit := untried(a, b, skipped)) is None:
            return Found("found" if b - a == 1 else "hidden", a, b, confidence=1.0)
        if (value := measure(commit)) is None:
            skipped.add(commit)
        else:
            values[commit] = value


def _narrow(samples: _Samples, last: int, whole: float) -> Found:
    """Each pass weighs all the samples again, so an earlier wrong turn is corrected."""
    sign = math.copysign(1, whole)
    while True:
        rising = {commit: [sign * x for x in logs] for commit, logs in samples.logs.items()}
        if level(rising[last]) <= level(rising[0]):
            return Found("same", 0, last, whole_percent=0)
        levels, between = gaps(rising)
        gap = max(between, key=lambda g: g.chance * (levels[g.after] - levels[g.before]))
        if gap.chance < 1 - _MIN_CONFIDENCE:
            return Found("unclear", 0, last, whole_percent=_percent(whole))
        if (commit := _to_resample(gap, samples)) is not None:
            samples.take(commit)
        elif (
            gap.chance > _MIN_CHANCE_TO_SPLIT
            and (commit := untried(gap.before, gap.after, samples.skipped)) is not None
        ):
            samples.take(commit, _MIN_SAMPLES)
        elif gap.chance < _MIN_CONFIDENCE:
            return Found("unclear", 0, last, whole_percent=_percent(whole))
        else:
            break

    def pooled_level(commit: int) -> float:
        """Its level, from all the commits that share it."""
        near = _SAME_LEVEL_SHARE * (levels[gap.after] - levels[gap.before])
        alike = [other for other in levels if abs(levels[other] - levels[commit]) <= near]
        return level([x for other in alike for x in samples.logs[other]])

    verdict = "found" if gap.after - gap.before == 1 else "hidden"
    step, whole = (
        pooled_level(gap.after) - pooled_level(gap.before),
        pooled_level(last) - pooled_level(0),
    )
    return Found(verdict, gap.before, gap.after, _percent(step), _percent(whole), gap.chance)


def _to_resample(gap: Gap, samples: _Samples) -> int | None:
    """The end of the gap that needs another sample, if either does."""
    doubts = {commit: doubt for commit, doubt in gap.doubts.items() if samples.can_take(commit)}
    built, unsure = samples.built, gap.chance < _MIN_CONFIDENCE
    if doubts.get(built, 0) * (gap.after - gap.before) > _MAX_DOUBT:
        return built
    if not (unsure and doubts):
        return None
    return min(
        doubts,
        key=lambda commit: (
            len(samples.logs[commit]) / (_REBUILD_SAMPLE_RATIO if commit == built else 1)
        ),
    )


def untried(before: int, after: int, skipped: set[int]) -> int | None:
    """The middle of the longest untried stretch, since broken commits tend to be consecutive."""
    tried = sorted({before, after, *(n for n in skipped if before < n < after)})
    start, end = max(pairwise(tried), key=lambda pair: pair[1] - pair[0])
    return (start + end) // 2 if end - start > 1 else None


def _percent(log_ratio: float) -> float:
    return 100 * math.expm1(log_ratio)
