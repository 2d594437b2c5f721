"""What is noise in a series: how much there is, and the parts of it that can be taken out."""

import numpy as np

from tenspeed.history.detect.fit import ODD, PRICE, Flags, Floats, Ints, segment

# No series counts as quieter than this, so that constant values divide by something.
FLOOR = 5e-4
# Noise is judged over this many runs on each side, since a rewritten op has another.
WINDOW = 100
# A run counts towards noise as at most this many deviations.
CLIP = 3.0
# Noise judged from n runs may be too low by chance, and is raised by this over n.
DOUBT = 3.0
# How strongly the mix of samples is held to the plain median, in runs' worth of evidence.
RIDGE = 3.0
# With fewer series than this, a change in one would pass for noise that they share.
CROWD = 8
# A run counts towards shared noise as at most this many deviations: one op's spike is its own.
SHARED_CLIP = 2.0
# Independent noise has singular values up to √series + √runs. Patterns just below still help.
EDGE = 0.95


def middle(ordered: Floats, count: Ints) -> Floats:
    """The median of the first `count` along the last axis, which is sorted."""
    both = np.stack([(count - 1) // 2, count // 2], axis=-1)
    mean: Floats = np.take_along_axis(ordered, both, axis=-1).mean(axis=-1)
    return mean


def typical(values: Floats) -> Floats:
    """Each row's lower median as a column, or 0 where it has no value."""
    at = (np.isfinite(values).sum(axis=1, keepdims=True) - 1) // 2
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=1), at, axis=1))


def summarise(samples: Floats) -> tuple[Floats, Floats]:
    """Each run's log median, and (series, run, 4) of how far its least and greatest lie from it."""
    count = np.isfinite(samples).sum(axis=2)
    logs = np.log(np.sort(samples, axis=2))
    median = middle(logs, count)
    most = np.take_along_axis(logs, count[..., None] - 1, axis=2)[..., 0]
    arms = np.stack([median - logs[..., 0], most - median], axis=2)
    # A run that lost samples has shorter arms for that reason alone.
    whole = count >= np.maximum(typical(np.where(count, count, np.nan)), 1)
    arms[~whole] = np.nan
    # A long arm is a stray sample and a short one is not, so each gets a slope of its own.
    knee = typical(arms.sum(axis=2))[..., None] / 2
    shape = np.concatenate([arms, np.maximum(arms - knee, 0)], axis=2)
    shape -= np.nanmean(shape, axis=1, keepdims=True)
    return median, np.nan_to_num(shape, copy=False)


def mix(shape: Floats, residual: Floats, noise: Floats) -> Floats:
    """The error in each run's median that the shape of its samples gives away.

    Where samples stray only to the slow side, taking it out comes close to using the least.
    """
    # The runs whose median strayed teach the most, so only the odd ones are left out.
    weight = ((np.abs(residual) < ODD * noise) / noise**2)[..., None]
    centred = shape - (shape * weight).sum(axis=1, keepdims=True) / (
        weight.sum(axis=1)[:, None] + 1
    )
    weighted = (centred * weight).transpose(0, 2, 1)
    slopes = np.linalg.solve(
        weighted @ centred + RIDGE * np.eye(shape.shape[2]),
        weighted @ np.nan_to_num(residual)[..., None],
    )
    error: Floats = (shape @ slopes)[..., 0]
    return error


def first_noise(values: Floats) -> Floats:
    """From the differences between neighbours, which few steps touch."""
    gaps = np.abs(np.diff(values, axis=1, append=np.nan))
    # The median gap between two normal values is 0.954 deviations.
    return np.broadcast_to(np.maximum(typical(gaps) / 0.954, FLOOR), values.shape)


def around(values: Floats) -> Floats:
    """The sum over each run's window."""
    sums = np.cumsum(np.pad(values, ((0, 0), (WINDOW + 1, WINDOW))), axis=1)
    return sums[:, 2 * WINDOW + 1 :] - sums[:, : -2 * WINDOW - 1]


def refine_noise(residual: Floats, noise: Floats, starts: Flags) -> Floats:
    """From the runs about their levels, each of which uses one run up."""
    usual = np.abs(residual) < ODD * noise
    squares = np.where(usual, np.minimum(np.abs(residual), CLIP * noise), 0) ** 2
    runs = np.maximum(around(1.0 * usual - starts), 1)
    refined: Floats = np.maximum(np.sqrt(around(squares) / runs) * (1 + DOUBT / runs), FLOOR)
    return refined


def shared(z: Floats) -> Floats:
    """The part of each residual that the other series' residuals in that run predict.

    Several patterns are looked for, since the ops of one shard share a card and others do not.
    """
    if len(z) < CROWD:
        return np.zeros(z.shape)
    z = np.clip(np.nan_to_num(z), -SHARED_CLIP, SHARED_CLIP)
    size = np.maximum(z.std(axis=1, keepdims=True), FLOOR)
    shares, strength, patterns = np.linalg.svd(z / size, full_matrices=False)
    real = strength > EDGE * np.sqrt(z.shape).sum()
    if not real.any():
        return np.zeros(z.shape)
    shares, patterns = shares[:, real], patterns[real] * strength[real, None]
    # A lasting step in a pattern is a change, and stays in the series.
    price = np.full(patterns.shape, PRICE)
    patterns -= segment(patterns, first_noise(patterns), price).fitted
    # A series must not explain itself.
    own = (shares**2).sum(axis=1, keepdims=True)
    others: Floats = (shares @ patterns * size - own * z) / np.maximum(1 - own, 0.5)
    return others
