import random

import pytest

from tenspeed.compare.slow_layers import LayerTime, slower_layers


@pytest.mark.parametrize(
    ("times", "named"),
    [
        pytest.param([100, 101, 120, 99], [3], id="one"),
        pytest.param([100, 120], [2], id="one of two"),
        pytest.param([120, 120, 100, 120], [1, 2, 4], id="most"),
        pytest.param([100, 100, 103], [], id="at the margin"),
        pytest.param([100, 100, 103.1], [3], id="just over it"),
        pytest.param([102, 104, 102, 104], [], id="all, by about the margin"),
        pytest.param([103, 103, 107], [3], id="one, beyond what all share"),
        pytest.param([120, 120, 120], [], id="all"),
        pytest.param([80, 80, 102], [], id="the others are faster"),
        pytest.param([], [], id="no layers"),
    ],
)
def test_layers_are_named_if_only_they_are_slower(times, named):
    assert slower_layers(LayerTime(n, ns, 100, 3) for n, ns in enumerate(times, 1)) == named


@pytest.mark.parametrize("seed", range(20))
def test_any_layers_are_found_among_layers_of_unequal_times(seed):
    rng = random.Random(seed)
    expected = {n: rng.uniform(10, 1000) for n in range(1, rng.randint(3, 40))}
    slow = sorted(rng.sample([*expected], rng.randrange(len(expected))))
    times = [
        LayerTime(n, ns * rng.gauss(1.2 if n in slow else 1, 0.01), ns, 0.05 * ns)
        for n, ns in expected.items()
    ]
    assert slower_layers(times) == slow
