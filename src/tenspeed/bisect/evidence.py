"""What samples say: whether two commits differ, and between which commits the level moved.

Samples are logarithms here, so that noise and steps are shares of the level.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

LEAST_SHARE = 0.2  # of the change between the ends: a smaller step does not explain it
_LEVELS = 240
_FINEST = 30  # noise is taken to be at least the whole change over this, so that none is no trouble
_FREEDOM = 6  # of Student's t, whose tails allow for skew, and for a noise that is only estimated
_SPIKE = 0.005  # the least likelihood of a sample, against one right at the level
_STEPS = 0.3  # expected in a range, beforehand. It is low, so that one step is preferred to two


@dataclass(frozen=True)
class Gap:
    """Between two measured commits with none between them."""

    before: int
    after: int
    chance: float  # that the level rises here, by LEAST_SHARE or more
    doubts: dict[int, float]  # for each of the two, the chance that it is at the other's level


def level(samples: Sequence[float]) -> float:
    """The mean of the middle half: as safe from spikes as a median, and not stuck on ties."""
    quarter = (len(samples) + 1) // 4
    return float(np.sort(samples)[quarter : len(samples) - quarter].mean())


def rank_score(before: Sequence[float], after: Sequence[float]) -> float:
    """The rank-sum test's z, which assumes nothing of the noise. Positive if `after` is higher."""
    both, later = np.array([*before, *after]), np.arange(len(before) + len(after)) >= len(before)
    # Spikes are dropped without regard to their side, so the test stays fair.
    low, high = np.quantile(both, [0.25, 0.75])
    kept = np.abs(both - (low + high) / 2) <= 2 * (high - low)
    both, later = both[kept], later[kept]
    ranks = np.sign(both[:, None] - both).sum(axis=1)
    variance = later.sum() * (~later).sum() * ranks.var() / (len(both) - 1)
    return float(ranks[later].sum() / math.sqrt(variance)) if variance else 0.0


def gaps(samples: Mapping[int, Sequence[float]]) -> tuple[dict[int, float], list[Gap]]:
    """Each commit's expected level, and the gaps. The last commit must be above the first.

    A hidden Markov model: the level stays from one commit to the next, or rarely jumps anywhere.
    So every sample counts for all commits at its level, and there may be several steps.
    """
    commits = sorted(samples)
    low, high = level(samples[commits[0]]), level(samples[commits[-1]])
    noise = max(_noise(samples), (high - low) / _FINEST)
    margin = (high - low) / 2 + 5 * noise
    grid = np.linspace(low - margin, high + margin, _LEVELS)
    fits = [_fit(samples[commit], grid, noise) for commit in commits]
    jumps = -np.expm1(-_STEPS * np.diff(commits) / (commits[-1] - commits[0]))
    forward, backward = _passed(fits, jumps), _passed(fits[::-1], jumps[::-1])[::-1]
    beliefs = [_normal(f * b / fit) for f, b, fit in zip(forward, backward, fits, strict=True)]
    levels = {commit: float(belief @ grid) for commit, belief in zip(commits, beliefs, strict=True)}

    least = math.ceil(LEAST_SHARE * (high - low) / (grid[1] - grid[0]))
    found = []
    for n, (before, after) in enumerate(pairwise(commits)):
        left, right, jump = forward[n], backward[n + 1], jumps[n] / _LEVELS
        rises = jump * (left.cumsum()[:-least] @ right[least:])
        chance = float(rises / ((1 - jumps[n]) * (left @ right) + jump))
        upper = grid > (levels[before] + levels[after]) / 2
        doubts = {before: beliefs[n][upper].sum(), after: beliefs[n + 1][~upper].sum()}
        found.append(Gap(before, after, min(chance, 1), doubts))
    return levels, found


def _noise(samples: Mapping[int, Sequence[float]]) -> float:
    """A deviation, from the differences within commits, which need no centre and no symmetry."""
    apart = np.concatenate(
        [np.abs(np.subtract.outer(s, s))[np.tri(len(s), k=-1) > 0] for s in samples.values()]
    )
    # A coarse clock makes most differences zero, but the rest are noise all the same.
    tick = np.median(apart[apart > 0]) * np.mean(apart > 0) if apart.any() else 0
    return float(np.median(apart) or tick) / 0.954  # that median, for a normal deviation of 1


def _fit(samples: Sequence[float], grid: NDArray[np.float64], noise: float) -> NDArray[np.float64]:
    """The likelihood of each level. One beyond the grid counts as its edge."""
    off = (np.clip(samples, grid[0], grid[-1])[:, None] - grid) / noise
    logs = np.log((1 + off**2 / _FREEDOM) ** (-(_FREEDOM + 1) / 2) + _SPIKE).sum(axis=0)
    return _normal(np.exp(logs - logs.max()))


def _passed(
    fits: list[NDArray[np.float64]], jumps: NDArray[np.float64]
) -> list[NDArray[np.float64]]:
    """The belief in each commit's level, from its samples and those before it."""
    beliefs = [fits[0]]
    for fit, jump in zip(fits[1:], jumps, strict=True):
        beliefs.append(_normal(fit * ((1 - jump) * beliefs[-1] + jump / _LEVELS)))
    return beliefs


def _normal(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return weights / float(weights.sum())
