"""Bisection on pass or fail, where a test may be flaky.

The model is one rise in the rate of failures, at some commit, or no rise at all. Each rate is
unknown, with Jeffreys' prior. So a test that passes 6 times at one commit and fails 6 times at the
next has broken there, while one that fails a third of its runs at both has not.

A sample is FAILED or PASSED. Commits are numbered from 0, the good one.
"""

import math
from collections.abc import Callable
from itertools import pairwise

from tenspeed.bisect.search import MAX_SAMPLES, Found, untried

FAILED, PASSED = 1.0, 0.0
_END_RUNS = 6, 12, 24, MAX_SAMPLES  # of each end, in each round
_SAME_AFTER_RUNS = 12  # at each end, if every run went the same way
_MIN_CONFIDENCE = 0.998  # high, since the evidence is looked at after every run
_LAST_TRIES = 6  # for the commit before the culprit to pass once more

_Runs = dict[int, list[float]]


def failure_search(last: int, measure: Callable[[int], float | None]) -> Found:
    """`measure` runs the test once at a commit, or gives None to skip that from then on."""
    runs: _Runs = {}
    skipped: set[int] = set()

    def take(commit: int) -> bool:
        if (outcome := measure(commit)) is None:
            skipped.add(commit)
        else:
            runs.setdefault(commit, []).append(outcome)
        return outcome is not None

    ends = [0, last]
    for size in _END_RUNS:
        for end in ends:
            if not all(take(end) for _ in range(size - len(runs.get(end, [])))):
                return Found("unmeasured", 0, last)
        if sum(_chances(runs).values()) >= _MIN_CONFIDENCE:
            break
        alike = len({*runs[0], *runs[last]}) == 1
        if size == MAX_SAMPLES or (alike and size >= _SAME_AFTER_RUNS):
            return Found("same", 0, last)
        ends.reverse()  # start the next round with the end that is already built

    built = ends[-1]
    while True:
        chances = _chances(runs)
        before, after = gap = max(chances, key=chances.__getitem__)
        if chances[gap] >= _MIN_CONFIDENCE:
            commit = untried(before, after, skipped)
            if commit is None:
                break
        else:
            usable = [c for c in gap if c not in skipped and len(runs[c]) < MAX_SAMPLES]
            if not usable:
                return Found("unclear", 0, last)
            commit = _most_in_doubt(usable, gap, chances, built)
        take(built := commit)

    # A hang can leave the card failing every later run, which would blame the first commit tried.
    if not any(take(before) and runs[before][-1] == PASSED for _ in range(_LAST_TRIES)):
        return Found("unclear", 0, last)
    verdict = "found" if after - before == 1 else "hidden"
    return Found(verdict, before, after, confidence=chances[gap])


def _most_in_doubt(
    usable: list[int], gap: tuple[int, int], chances: dict[tuple[int, int], float], built: int
) -> int:
    """The end of the gap that may be on the wrong side. The built one spares a build."""
    before, after = gap
    doubts = {
        before: sum(chance for (start, _), chance in chances.items() if start < before),
        after: sum(chance for (_, end), chance in chances.items() if end > after),
    }
    if built in usable and doubts[built] > (1 - _MIN_CONFIDENCE) / 4:
        return built
    return max(usable, key=doubts.__getitem__)


def _chances(runs: _Runs) -> dict[tuple[int, int], float]:
    """That the rate rises between each two neighbours. What is left of 1 is that it never does."""
    commits = sorted(runs)
    none = _log_evidence([x for commit in commits for x in runs[commit]])
    odds = {}
    for n, (before, after) in enumerate(pairwise(commits), 1):
        early, late = ([x for c in side for x in runs[c]] for side in (commits[:n], commits[n:]))
        rises = sum(late) / len(late) > sum(early) / len(early)
        factor = math.exp(min(_log_evidence(early) + _log_evidence(late) - none, 700))
        odds[before, after] = rises * factor * (after - before) / commits[-1]
    total = 1 + sum(odds.values())
    return {gap: one / total for gap, one in odds.items()}


def _log_evidence(outcomes: list[float]) -> float:
    """The log probability of these outcomes, if all share one rate: a beta-binomial."""
    failed, passed = outcomes.count(FAILED), outcomes.count(PASSED)
    beta = math.lgamma(failed + 0.5) + math.lgamma(passed + 0.5) - math.lgamma(len(outcomes) + 1)
    return beta - math.log(math.pi)
