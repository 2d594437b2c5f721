"""Which candidate wins, with made-up times. test_tune.py has the whole way on the rig."""

import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from tenspeed.formats.sweep import result_of
from tenspeed.measure.machine import software
from tenspeed.measure.profiler import Profiler
from tenspeed.sweep.driver import SweepRequest, sweep
from tenspeed.tune.driver import Tuned, measure
from tenspeed.tune.timing import NOT_MEASURED, SAMPLES_AGAIN, gain_of, time_candidates
from tenspeed.tune.trials import Trial, TunedCall

CANDIDATES = 36


def subject(number, candidates=CANDIDATES):
    one = TunedCall(number, None, [])
    original = Trial(f"{number}_original", None, None)
    one.trials = [original, *(Trial(f"{number}_{n}", None, original) for n in range(candidates))]
    return one


def sweeper(time_of, failures=lambda attempt: {}, unfinished=()):
    def run(trials, attempt):
        names = [f"test_tune[{one.name}]" for one in trials]
        repeat = SAMPLES_AGAIN if attempt else 3
        results = [
            result_of(name, [time_of(one.name, attempt) for _ in range(repeat)], "")
            for name, one in zip(names, trials, strict=True)
        ]
        about = SimpleNamespace(reasons=failures(attempt), skipped={}, unfinished=unfinished)
        return SimpleNamespace(results=results, metadata=about)

    return run


def noisy(gain, spikes=0.0):
    """Candidate 7 has the gain. The noise is 1%."""
    draw = random.Random(1)

    def time_of(name, _):
        spike = 1.3 if draw.random() < spikes else 1
        return 1e5 * (1 - gain * name.endswith("_7")) * draw.gauss(1, 0.01) * spike

    subjects = [subject(n) for n in range(500)]
    time_candidates(subjects, sweeper(time_of))
    return [one.best for one in subjects if one.best]


def test_a_gain_of_five_percent_is_found_and_its_interval_holds_it():
    found = [gain for gain in noisy(0.05) if gain.trial.name.endswith("_7")]
    assert len(found) >= 0.95 * 500
    assert sum(abs(gain.saved_ns - 5000) <= gain.margin_ns for gain in found) >= 0.97 * len(found)


@pytest.mark.parametrize("spikes", [0, 0.05])
def test_no_gain_is_claimed_among_equals(spikes):
    assert len(noisy(0, spikes)) <= 0.02 * 500


def test_only_the_second_measurement_decides():
    lucky = subject(1)
    time_candidates([lucky], sweeper(lambda *case: 900 if case == ("1_3", 0) else 1000))
    assert lucky.trials[4].kernel_ns == 900
    assert lucky.best is None


def test_the_interval_is_welchs():
    # Each variance is 3.5, so the error is sqrt(7 / 6) = 1.080; t(0.995, 10) is 3.169.
    gain = gain_of(None, [101, 102, 103, 104, 105, 106], [91, 92, 93, 94, 95, 96])
    assert (gain.saved_ns, gain.margin_ns) == (10, pytest.approx(3.423, rel=0.005))
    assert gain_of(None, [101, 102, 103, 104, 105, 106], [98, 99, 100, 101, 102, 103]) is None


def test_a_sure_gain_under_one_percent_is_not_worth_an_edit():
    assert gain_of(None, [1000] * 6, [995] * 6) is None
    assert gain_of(None, [1000] * 6, [985] * 6).margin_ns == 0


def test_a_winner_that_then_fails_gives_way_to_the_next():
    one, times = subject(1), {"1_0": 500, "1_1": 800}
    fails = {1: {"test_tune[1_0]": "it timed out after 3 s"}}
    time_candidates(
        [one], sweeper(lambda name, _: times.get(name, 1000), lambda n: fails.get(n, {}))
    )
    assert one.trials[1].reason == "on the card, it timed out after 3 s"
    assert (one.best.trial.name, one.best.saved_ns) == ("1_1", 200)


def test_nothing_beats_an_original_that_was_not_measured():
    one = subject(1)
    sweep = sweeper(lambda name, _: 500 + len(name), unfinished=["test_tune[1_original]"])
    time_candidates([one], sweep)
    assert (one.best, one.trials[0].reason) == (None, NOT_MEASURED)
    assert Tuned([one], None, Path()).failed


def test_seeded_trials_on_the_rig(rig):
    """Each of 70 calls is a trial. In the first 20, one of two candidates is 5% faster."""
    subjects = [subject(n, 2) for n in range(70)]
    names = [trial.name for one in subjects for trial in one.trials]
    tests = f"""
        import random
        note("launches", "x")
        draw = random.Random(pathlib.Path("launches").read_text())

        @pytest.mark.parametrize("case", {names})
        def test_tune(case):
            number, candidate = case.split("_")
            ns = 95_000 if int(number) < 20 and candidate == "1" else 100_000
            run(int(ns * draw.gauss(1, 0.01)))
    """
    tuned, profiler = (
        Tuned(subjects, None, Path(rig("test_tune.py", tests))),
        Profiler(software(None)),
    )
    request = SweepRequest([], Path(), batch_size=400)
    measure(tuned, request, lambda request, _: sweep(profiler, request))
    assert sum(one.best.trial is one.trials[2] for one in subjects[:20] if one.best) >= 19
    assert sum(bool(one.best) for one in subjects[20:]) <= 1
