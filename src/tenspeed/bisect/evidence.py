"""The statistics of a bisection: whether two commits differ, and where the level moved.

`rank_score` is a Wilcoxon rank-sum test. `gaps` is a hidden Markov model, solved by the
forward-backward algorithm. Its hidden state is a commit's true level, on a grid. From one commit to
the next the level stays, or rarely jumps to any other. Samples scatter about it as a Student's t.
So each sample informs all the commits at its level, and a range may hold several steps.

For example, if commits 0 and 4 measure 99, 100, 101 and commit 8 measures 109, 110, 111, the chance
of a step is near 0 between 0 and 4, and near 1 between 4 and 8.

Samples are logarithms here, so that noise and steps are relative to the level.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tenspeed.history.detect.noise import MEDIAN_DIFFERENCE_SIGMAS

MIN_STEP_SHARE = 0.2  # of the change between the ends: a smaller step does not explain it
_GRID_LEVELS = 240  # states of the model: at least one to a sigma where noise is least
_GRID_MARGIN_SIGMAS = 5  # the grid reaches this far, and half the whole change, beyond each end
_MAX_SIGNAL_TO_NOISE = 30  # noise is at least the whole change over this, so that it is never 0
_DEGREES_OF_FREEDOM = 6  # heavy tails allow for skew, and for noise that is only estimated
_OUTLIER_LIKELIHOOD = 0.005  # the least for any sample, relative to one exactly at the level
_PRIOR_STEPS = 0.3  # expected in a range. It is low, so that one step is preferred to two
_OUTLIER_IQRS = 2  # from the middle of the quartiles: Tukey's fences


@dataclass(frozen=True)
class Gap:
    """Between two measured commits with none between them."""

    before: int
    after: int
    chance: float  # that the level rises here, by MIN_STEP_SHARE or more
    doubts: dict[int, float]  # for each of the two, the chance that it is at the other's level


def level(samples: Sequence[float]) -> float:
    """The interquartile mean: robust to outliers like a median, but not stuck on tied values."""
    quarter = (len(samples) + 1) // 4
    return float(np.sort(samples)[quarter : len(samples) - quarter].mean())


def rank_score(before: Sequence[float], after: Sequence[float]) -> float:
    """The rank-sum test's z, which assumes nothing of the noise. Positive if `after` is higher."""
    both, later = np.array([*before, *after]), np.arange(len(before) + len(after)) >= len(before)
    # Outliers are judged on the pooled samples, so dropping them does not bias the test.
    low, high = np.quantile(both, [0.25, 0.75])
    kept = np.abs(both - (low + high) / 2) <= _OUTLIER_IQRS * (high - low)
    both, later = both[kept], later[kept]
    ranks = np.sign(both[:, None] - both).sum(axis=1)
    variance = later.sum() * (~later).sum() * ranks.var() / (len(both) - 1)
    return float(ranks[later].sum() / math.sqrt(variance)) if variance else 0.0


def gaps(samples: Mapping[int, Sequence[float]]) -> tuple[dict[int, float], list[Gap]]:
    """Each commit's posterior mean level, and the gaps. The last must be above the first."""
    commits = sorted(samples)
    low, high = level(samples[commits[0]]), level(samples[commits[-1]])
    noise = max(_noise(samples), (high - low) / _MAX_SIGNAL_TO_NOISE)
    margin = (high - low) / 2 + _GRID_MARGIN_SIGMAS * noise
    grid = np.linspace(low - margin, high + margin, _GRID_LEVELS)
    likelihoods = [_likelihood(samples[commit], grid, noise) for commit in commits]
    jumps = -np.expm1(-_PRIOR_STEPS * np.diff(commits) / (commits[-1] - commits[0]))
    forward, backward = (
        _forward_pass(likelihoods, jumps),
        _forward_pass(likelihoods[::-1], jumps[::-1])[::-1],
    )
    beliefs = [
        _normalised(f * b / likelihood)
        for f, b, likelihood in zip(forward, backward, likelihoods, strict=True)
    ]
    levels = {commit: float(belief @ grid) for commit, belief in zip(commits, beliefs, strict=True)}

    least = math.ceil(MIN_STEP_SHARE * (high - low) / (grid[1] - grid[0]))
    found = []
    for n, (before, after) in enumerate(pairwise(commits)):
        left, right, jump = forward[n], backward[n + 1], jumps[n] / _GRID_LEVELS
        rises = jump * (left.cumsum()[:-least] @ right[least:])
        chance = float(rises / ((1 - jumps[n]) * (left @ right) + jump))
        upper = grid > (levels[before] + levels[after]) / 2
        doubts = {before: beliefs[n][upper].sum(), after: beliefs[n + 1][~upper].sum()}
        found.append(Gap(before, after, min(chance, 1), doubts))
    return levels, found


def _noise(samples: Mapping[int, Sequence[float]]) -> float:
    """Sigma from the pairwise differences within each commit, which assumes no symmetry."""
    apart = np.concatenate(
        [np.abs(np.subtract.outer(s, s))[np.tri(len(s), k=-1) > 0] for s in samples.values()]
    )
    # A coarse clock makes the median difference 0. Then use a tick, times how often one shows.
    tick = np.median(apart[apart > 0]) * np.mean(apart > 0) if apart.any() else 0
    return float(np.median(apart) or tick) / MEDIAN_DIFFERENCE_SIGMAS


def _likelihood(
    samples: Sequence[float], grid: NDArray[np.float64], noise: float
) -> NDArray[np.float64]:
    """Of each level on the grid. A sample beyond the grid counts as being at its edge."""
    off = (np.clip(samples, grid[0], grid[-1])[:, None] - grid) / noise
    logs = np.log(
        (1 + off**2 / _DEGREES_OF_FREEDOM) ** (-(_DEGREES_OF_FREEDOM + 1) / 2) + _OUTLIER_LIKELIHOOD
    ).sum(axis=0)
    return _normalised(np.exp(logs - logs.max()))


def _forward_pass(
    likelihoods: list[NDArray[np.float64]], jumps: NDArray[np.float64]
) -> list[NDArray[np.float64]]:
    """The distribution of each commit's level, given its samples and the earlier commits'."""
    beliefs = [likelihoods[0]]
    for likelihood, jump in zip(likelihoods[1:], jumps, strict=True):
        beliefs.append(_normalised(likelihood * ((1 - jump) * beliefs[-1] + jump / _GRID_LEVELS)))
    return beliefs


def _normalised(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return weights / float(weights.sum())
