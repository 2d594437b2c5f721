"""Which commit to measure next, and when to stop. Commits are numbered from 0, the good one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from tenspeed.bisect.evidence import Gap, gaps, level, rank_score

MOST_SAMPLES = 48  # of one commit
_ROUNDS = 12, 24, MOST_SAMPLES  # samples of each end
_DIFFERENT = 3.1  # z: 0.2% by chance in each round
_HOPELESS = 1  # z: after two rounds, a third is unlikely to show anything
_SURE = 0.99  # of a gap, to look inside it or to name its commit
# A sample costs little beside a build. So a commit that is built is sampled until its doubt would
# be this small even if the step turned out to be right next to it.
_SETTLED = 0.005
_FEWEST = 3  # samples of a commit


@dataclass(frozen=True)
class Found:
    """The step is after commit `before`, and no later than `after`."""

    # found; same: the ends do not differ; hidden: by skipped commits; unclear: too noisy, or
    # spread over many commits; unmeasured: an end was skipped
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
        """One more, and then as many as make `upto`."""
        self.built = commit
        while (value := self.measure(commit)) is not None:
            self.logs.setdefault(commit, []).append(math.log(value))
            if len(self.logs[commit]) >= upto:
                return
        self.skipped.add(commit)

    def can_take(self, commit: int) -> bool:
        return commit not in self.skipped and len(self.logs[commit]) < MOST_SAMPLES


def search(last: int, measure: Callable[[int], float | None]) -> Found:
    """`measure` gives a new positive sample of a commit, or None to skip it from then on.

    The same answers bring the same questions, so kept samples resume a search.
    """
    samples, ends = _Samples(measure), [0, last]
    for size in _ROUNDS:
        for end in ends:
            samples.take(end, size)
            if samples.skipped:
                return Found("unmeasured", 0, last)
        ends.reverse()  # the one that is built goes first
        score = rank_score(samples.logs[0], samples.logs[last])
        whole = level(samples.logs[last]) - level(samples.logs[0])
        if abs(score) >= _DIFFERENT and score * whole > 0:
            return _narrow(samples, last, whole)
        if size > _ROUNDS[0] and abs(score) < _HOPELESS:
            break
    return Found("same", 0, last, whole_percent=_percent(whole))


def _narrow(samples: _Samples, last: int, whole: float) -> Found:
    """Every turn is judged anew on all the samples, so a wrong one is taken back."""
    sign = math.copysign(1, whole)
    while True:
        rising = {commit: [sign * x for x in logs] for commit, logs in samples.logs.items()}
        if level(rising[last]) <= level(rising[0]):
            return Found("same", 0, last, whole_percent=0)
        levels, between = gaps(rising)
        gap = max(between, key=lambda g: g.chance * (levels[g.after] - levels[g.before]))
        if gap.chance < 1 - _SURE:
            return Found("unclear", 0, last, whole_percent=_percent(whole))
        if (commit := _doubtful(gap, samples)) is not None:
            samples.take(commit)
        elif gap.chance > 0.5 and (commit := _untried(gap, samples.skipped)) is not None:
            samples.take(commit, _FEWEST)
        elif gap.chance < _SURE:
            return Found("unclear", 0, last, whole_percent=_percent(whole))
        else:
            break

    def around(commit: int) -> float:
        """Its level, from all the commits that share it."""
        near = (levels[gap.after] - levels[gap.before]) / 4
        alike = [other for other in levels if abs(levels[other] - levels[commit]) <= near]
        return level([x for other in alike for x in samples.logs[other]])

    verdict = "found" if gap.after - gap.before == 1 else "hidden"
    step, whole = around(gap.after) - around(gap.before), around(last) - around(0)
    return Found(verdict, gap.before, gap.after, _percent(step), _percent(whole), gap.chance)


def _doubtful(gap: Gap, samples: _Samples) -> int | None:
    doubts = {commit: doubt for commit, doubt in gap.doubts.items() if samples.can_take(commit)}
    built, unsure = samples.built, gap.chance < _SURE
    if doubts.get(built, 0) * (gap.after - gap.before) > _SETTLED:
        return built
    if not (unsure and doubts):
        return None
    # Going back costs a build, so it is for a commit that has far fewer samples.
    return min(doubts, key=lambda commit: len(samples.logs[commit]) / (3 if commit == built else 1))


def _untried(gap: Gap, skipped: set[int]) -> int | None:
    """The middle of the longest stretch, since commits that do not build come in rows."""
    tried = sorted({gap.before, gap.after, *(n for n in skipped if gap.before < n < gap.after)})
    start, end = max(pairwise(tried), key=lambda pair: pair[1] - pair[0])
    return (start + end) // 2 if end - start > 1 else None


def _percent(log_ratio: float) -> float:
    return 100 * math.expm1(log_ratio)
