"""Estimating a series' noise, and removing the parts of it that can be predicted.

- Size: first from the median absolute difference of neighbouring runs, then from the clipped
  residuals in a moving window. The runs 100, 101, 100, 101 differ by 1%, so the first estimate
  of sigma is 1% / 0.954 = 1.05%.
- Error of the median: a ridge regression of each run's residual on how far its least and greatest
  samples lie from its median. If samples only ever stray upwards, it learns that the run
  100, 104, 105 is really near 100.
- Shared noise: the principal components of all series' residuals. If every op is 1% slow for one
  night, that 1% is subtracted from each of them.

Values are logarithms, so noise is relative: 0.01 is 1%.
"""

import numpy as np

from tenspeed.history.detect.fit import OUTLIER_SIGMAS, STEP_PENALTY, Flags, Floats, Ints, segment

# No series counts as quieter than 0.05%, so that constant values cause no division by zero.
MIN_NOISE = 5e-4
# Noise is estimated from this many runs on each side, since it changes when an op is rewritten.
WINDOW_RUNS = 100
# Residuals are clipped to this when noise is estimated.
CLIP_SIGMAS = 3.0
# An estimate from n runs may be too low by chance, so it is multiplied by 1 + this / n.
SMALL_SAMPLE_INFLATION = 3.0
# The ridge penalty of `median_error`, as a number of runs that speak for no correction.
RIDGE_RUNS = 3.0
# With fewer series than this, a change in one would pass for noise that they share.
MIN_SERIES_FOR_SHARED_NOISE = 8
# Residuals are clipped to this for the principal components, so that one op's spike is not shared.
SHARED_CLIP_SIGMAS = 2.0
# Independent noise has singular values up to √series + √runs (the Marchenko-Pastur edge).
# Components above this share of that edge are kept, since those just below it still help.
NOISE_EDGE_SHARE = 0.95
# The leave-one-out correction divides by 1 - leverage. This cap keeps it from amplifying noise.
MAX_LEVERAGE = 0.5
# The median absolute difference of two normal values.
MEDIAN_DIFFERENCE_SIGMAS = 0.954


def sorted_median(ordered: Floats, count: Ints) -> Floats:
    """The median of the first `count` along the last axis, which is sorted."""
    both = np.stack([(count - 1) // 2, count // 2], axis=-1)
    mean: Floats = np.take_along_axis(ordered, both, axis=-1).mean(axis=-1)
    return mean


def row_median(values: Floats) -> Floats:
    """Each row's lower median as a column, or 0 where it has no value."""
    at = (np.isfinite(values).sum(axis=1, keepdims=True) - 1) // 2
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=1), at, axis=1))


def summarise(samples: Floats) -> tuple[Floats, Floats]:
    """Each run's log median, and its `shape`, which holds the regressors for `median_error`.

    `shape` is (series, run, 4): the distances from the median to the least and the greatest sample,
    and the parts of those two beyond a typical distance.
    """
    count = np.isfinite(samples).sum(axis=2)
    logs = np.log(np.sort(samples, axis=2))
    median = sorted_median(logs, count)
    most = np.take_along_axis(logs, count[..., None] - 1, axis=2)[..., 0]
    distances = np.stack([median - logs[..., 0], most - median], axis=2)
    # A run with fewer samples than usual has a smaller range for that reason alone.
    whole = count >= np.maximum(row_median(np.where(count, count, np.nan)), 1)
    distances[~whole] = np.nan
    # Only a long distance suggests an outlying sample, so a hinge gives those their own slope.
    knee = row_median(distances.sum(axis=2))[..., None] / 2
    shape = np.concatenate([distances, np.maximum(distances - knee, 0)], axis=2)
    shape -= np.nanmean(shape, axis=1, keepdims=True)
    return median, np.nan_to_num(shape, copy=False)


def median_error(shape: Floats, residual: Floats, noise: Floats) -> Floats:
    """The error in each run's median, as predicted from the shape of its samples."""
    # Runs with large residuals are the most informative, so only outliers are left out.
    weight = ((np.abs(residual) < OUTLIER_SIGMAS * noise) / noise**2)[..., None]
    centred = shape - (shape * weight).sum(axis=1, keepdims=True) / (
        weight.sum(axis=1)[:, None] + 1
    )
    weighted = (centred * weight).transpose(0, 2, 1)
    slopes = np.linalg.solve(
        weighted @ centred + RIDGE_RUNS * np.eye(shape.shape[2]),
        weighted @ np.nan_to_num(residual)[..., None],
    )
    error: Floats = (shape @ slopes)[..., 0]
    return error


def initial_noise(values: Floats) -> Floats:
    """Sigma from the differences between neighbouring runs, few of which span a step."""
    gaps = np.abs(np.diff(values, axis=1, append=np.nan))
    return np.broadcast_to(
        np.maximum(row_median(gaps) / MEDIAN_DIFFERENCE_SIGMAS, MIN_NOISE), values.shape
    )


def window_sum(values: Floats) -> Floats:
    """The sum over each run's window."""
    sums = np.cumsum(np.pad(values, ((0, 0), (WINDOW_RUNS + 1, WINDOW_RUNS))), axis=1)
    return sums[:, 2 * WINDOW_RUNS + 1 :] - sums[:, : -2 * WINDOW_RUNS - 1]


def refine_noise(residual: Floats, noise: Floats, starts: Flags) -> Floats:
    """Sigma from the residuals in a moving window. Each segment costs one degree of freedom."""
    usual = np.abs(residual) < OUTLIER_SIGMAS * noise
    squares = np.where(usual, np.minimum(np.abs(residual), CLIP_SIGMAS * noise), 0) ** 2
    runs = np.maximum(window_sum(1.0 * usual - starts), 1)
    refined: Floats = np.maximum(
        np.sqrt(window_sum(squares) / runs) * (1 + SMALL_SAMPLE_INFLATION / runs), MIN_NOISE
    )
    return refined


def shared_noise(z: Floats) -> Floats:
    """The part of each residual that the other series' residuals in that run predict.

    Several components are used, since the ops of one shard share a card and the others do not.
    """
    if len(z) < MIN_SERIES_FOR_SHARED_NOISE:
        return np.zeros(z.shape)
    z = np.clip(np.nan_to_num(z), -SHARED_CLIP_SIGMAS, SHARED_CLIP_SIGMAS)
    size = np.maximum(z.std(axis=1, keepdims=True), MIN_NOISE)
    loadings, strength, components = np.linalg.svd(z / size, full_matrices=False)
    real = strength > NOISE_EDGE_SHARE * np.sqrt(z.shape).sum()
    if not real.any():
        return np.zeros(z.shape)
    loadings, components = loadings[:, real], components[real] * strength[real, None]
    # A lasting step in a component is a real change, so it is not subtracted as noise.
    penalty = np.full(components.shape, STEP_PENALTY)
    components -= segment(components, initial_noise(components), penalty).fitted
    # Leave one out: a series' own residual must not go into its prediction.
    leverage = (loadings**2).sum(axis=1, keepdims=True)
    others: Floats = (loadings @ components * size - leverage * z) / np.maximum(
        1 - leverage, 1 - MAX_LEVERAGE
    )
    return others
