"""Timing the accepted candidates, and deciding whether one is faster.

The quickest of many is partly lucky: among 30 equal candidates with 1% noise, one looks 1% faster.
So the winner is timed again beside the original, and only those new samples decide. Welch's t
interval on the difference of their means must lie above 0.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, variance

from tenspeed.compare.noise import t_quantile
from tenspeed.formats.sweep import Sweep
from tenspeed.tune.trials import Gain, Trial, TunedCall

CONFIDENCE_PERCENT = 99
SAMPLES_AGAIN = 6  # of the winner and of the original, each pair in a launch of its own
_LEAST_GAIN = 0.01  # of the call's time; less is not worth an edit
_MOST_WINNERS = 3  # a winner that then fails gives way to the next
NOT_MEASURED = "the sweep stopped before it was measured"

# Given trials, and 0 for the first measurement or the number of a later one, it sweeps them.
Sweeper = Callable[[Sequence[Trial], int], Sweep]


def time_candidates(subjects: Sequence[TunedCall], sweep: Sweeper) -> None:
    """Sets each trial's samples, and each subject's `best`."""
    if trials := [one for subject in subjects if subject.accepted[1:] for one in subject.accepted]:
        for trial, samples in _samples(trials, sweep(trials, 0)).items():
            trial.samples_ns = samples
    for attempt in range(1, _MOST_WINNERS + 1):
        winners = {subject: one for subject in subjects if (one := _winner(subject))}
        trials = [one for trial in winners.values() for one in (trial.before, trial) if one]
        again = _samples(trials, sweep(trials, attempt)) if trials else {}
        for subject, trial in winners.items():
            if trial.before in again and trial in again:
                subject.best = gain_of(trial, again[trial.before], again[trial])
        subjects = [subject for subject, trial in winners.items() if trial.reason]


def _samples(trials: Sequence[Trial], sweep: Sweep) -> dict[Trial, list[float]]:
    """Of those that never failed. The others get their reason."""
    runs = {result.test_name: result.runs for result in sweep.results}
    about = sweep.metadata
    for trial in trials:
        name = f"test_tune[{trial.name}]"
        if why := about.reasons.get(name) or about.skipped.get(name):
            trial.reason = (
                f"on the card, {why.removeprefix('AssertionError: ').split(' assert ')[0]}"
            )
        elif name in about.unfinished or name not in runs:
            trial.reason = NOT_MEASURED
    return {one: runs[f"test_tune[{one.name}]"] for one in trials if not one.reason}


def saving_ns(trial: Trial) -> float | None:
    """In the first measurement."""
    before, after = trial.before and trial.before.kernel_ns, trial.kernel_ns
    return before - after if before and after and not trial.reason else None


def _winner(subject: TunedCall) -> Trial | None:
    savings = {one: saving_ns(one) or 0 for one in subject.candidates}
    best = max(savings, key=savings.__getitem__, default=None)
    before_ns = best and best.before and not best.before.reason and best.before.kernel_ns
    return best if best and before_ns and savings[best] >= _LEAST_GAIN * before_ns else None


def gain_of(trial: Trial, before: Sequence[float], after: Sequence[float]) -> Gain | None:
    """None unless it is surely faster, and by enough to matter."""
    errors = [variance(side) / len(side) for side in (before, after)]
    margin_ns = 0.0
    if total := sum(errors):
        dof = total**2 / (sum(error**2 for error in errors) / (len(after) - 1))
        margin_ns = t_quantile((100 - CONFIDENCE_PERCENT) / 200, round(dof)) * math.sqrt(total)
    gain = Gain(trial, fmean(before), fmean(after), margin_ns)
    return gain if gain.saved_ns > max(margin_ns, _LEAST_GAIN * gain.before_ns) else None
