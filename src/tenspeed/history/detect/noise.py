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


def row_median(values: Floats) -> Floats:
    """Each row's lower median as a column, or 0 where it has no value."""
    at = (np.isfinite(values).sum(axis=1, keepdims=True) - 1) // 2
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=1), at, axis=1))


def sample_counts(samples: Floats) -> Ints:
    """For each series and run. Adding whole planes is far quicker than a sum along a short axis."""
    planes = np.isfinite(samples).transpose(2, 0, 1)
    return sum(planes, np.zeros(samples.shape[:2], np.intp))


def summarise(samples: Floats) -> tuple[Floats, Floats]:
    """Each run's log median, and its `shape`, which holds the regressors for `median_error`.

    `shape` is (series, 4, run): the distances from the median to the least and the greatest sample,
    and the parts of those two beyond a typical distance.
    """
    if samples.shape[2] == 1:  # a lone sample has no shape
        return np.log(samples[..., 0]), np.empty((len(samples), 0, samples.shape[1]))
    count = sample_counts(samples)
    ordered = np.sort(samples, axis=2)
    firsts = np.arange(0, samples.size, samples.shape[2]).reshape(count.shape)
    last = np.maximum(count - 1, 0)
    least, lower, upper, most = (
        np.log(ordered.take(firsts + nth)) for nth in (0, last // 2, count // 2, last)
    )
    median = (lower + upper) / 2
    distances = np.stack([median - least, most - median], axis=1)
    # A run with fewer samples than usual has a smaller range for that reason alone.
    whole = count >= np.maximum(row_median(np.where(count, count, np.nan)), 1)
    # Only a long distance suggests an outlying sample, so a hinge gives those their own slope.
    knee = row_median(np.where(whole, distances.sum(axis=1), np.nan))[..., None] / 2
    shape = np.concatenate([distances, np.maximum(distances - knee, 0)], axis=1)
    shape -= shape.mean(axis=2, keepdims=True, where=whole[:, None])
    return median, np.where(whole[:, None], shape, 0)


def median_error(shape: Floats, residual: Floats, noise: Floats) -> Floats:
    """The error in each run's median, as predicted from the shape of its samples."""
    if not shape.size:
        return np.zeros(residual.shape)
    # Runs with large residuals are the most informative, so only outliers are left out.
    usual = np.abs(residual) < OUTLIER_SIGMAS * noise
    weight = (usual / noise**2)[:, None]
    centred = shape - shape @ weight.swapaxes(1, 2) / (weight.sum(axis=2, keepdims=True) + 1)
    weighted = centred * weight
    slopes = np.linalg.solve(
        weighted @ centred.swapaxes(1, 2) + RIDGE_RUNS * np.eye(shape.shape[1]),
        weighted @ np.where(usual, residual, 0)[..., None],
    )
    error: Floats = (slopes.swapaxes(1, 2) @ shape)[:, 0]
    return error


def initial_noise(values: Floats) -> Floats:
    """Sigma from the differences between neighbouring runs, few of which span a step."""
    gaps = np.abs(np.diff(values, axis=1, append=np.nan))
    return np.broadcast_to(
        np.maximum(row_median(gaps) / MEDIAN_DIFFERENCE_SIGMAS, MIN_NOISE), values.shape
    )


def window_sum(values: Floats) -> Floats:
    """The sum over each run's window."""
    sums = np.pad(values, ((0, 0), (WINDOW_RUNS + 1, WINDOW_RUNS)))
    np.cumsum(sums, axis=1, out=sums)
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
    scaled = z / size
    # With many runs, the square factor of an LQ decomposition has the same loadings for less work.
    long = z.shape[1] >= 2 * len(z)
    compact = np.transpose(np.linalg.qr(scaled.T, mode="r")) if long else scaled
    loadings, strength, _ = np.linalg.svd(compact, full_matrices=False)
    loadings = loadings[:, strength > NOISE_EDGE_SHARE * np.sqrt(z.shape).sum()]
    if not loadings.size:
        return np.zeros(z.shape)
    components = loadings.T @ scaled
    # A lasting step in a component is a real change, so it is not subtracted as noise.
    penalty = np.full(components.shape, STEP_PENALTY)
    components -= segment(components, initial_noise(components), penalty).fitted
    # Leave one out: a series' own residual must not go into its prediction.
    leverage = (loadings**2).sum(axis=1, keepdims=True)
    others: Floats = (loadings @ components * size - leverage * z) / np.maximum(
        1 - leverage, 1 - MAX_LEVERAGE
    )
    return others
