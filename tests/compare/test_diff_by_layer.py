"""A diff finds the layers that moved, and does not learn them as noise."""

import random

import pytest

import made
import tenspeed
from made import KERNEL, noisy, op, spell, tensor


def model(layers, factors=(), seed=0, spread=0.01, width=12, **by_name):
    """`factors` is {layer: factor}, and `by_name` gives one op such factors of its own."""

    def one(layer, n):
        factor = dict(factors).get(layer, 1) * by_name.get(f"Op{n}", {}).get(layer, 1)
        return op(f"Op{n}", (20_000 + 3000 * n) * factor, inputs=[tensor(32, 32 * n + 32)])

    body = [one(layer, n) for layer in range(1, layers + 1) for n in range(width)]
    return made.eager(*noisy([*spell("h"), *body, *spell("t")], random.Random(seed), spread))


def compare(before, after):
    return tenspeed.diff(*([made.load(rows) for rows in side] for side in (before, after)))


def named(result, kind="slower"):
    return {title for one in result.changes if one.kind == kind for title in one.layers}


def titles(layers):
    return {f"layer {n}" for n in layers}


@pytest.mark.parametrize("seed", range(12))
def test_any_slow_layers_are_named_and_with_the_sides_swapped_are_faster(seed):
    rng = random.Random(seed)
    layers = rng.choice([2, 3, 4, 8, 32])
    slow = rng.sample(range(1, layers + 1), rng.choice([1, rng.randrange(1, layers)]))
    runs = range(rng.randint(1, 2))
    before = [model(layers, seed=rng.random()) for _ in runs]
    after = [model(layers, dict.fromkeys(slow, 1.2), rng.random()) for _ in runs]
    result, swapped = compare(before, after), compare(after, before)
    assert (result.verdict, named(result), len(result.changes)) == ("slower", titles(slow), 12)
    assert (swapped.verdict, named(swapped, "faster")) == ("faster", titles(slow))


@pytest.mark.parametrize("seed", range(8))
def test_noise_names_no_layer(seed):
    rng = random.Random(seed)
    shape = {"spread": rng.choice([0.005, 0.02, 0.05]), "width": rng.choice([5, 20])}
    sides = ([model(rng.choice([3, 4]), seed=rng.random(), **shape)] for _ in "ab")
    assert compare(*sides).changes == []


def test_noise_that_whole_layers_share_names_no_layer():
    rng = random.Random(0)
    sides = [
        [model(32, {n: rng.gauss(1, 0.02) for n in range(1, 33)}, seed, width=40)] for seed in "ab"
    ]
    assert compare(*sides).changes == []


@pytest.mark.parametrize(
    ("counts", "slow"), [((3, 4), 2), ((3, 4), 4), ((4, 3), 1), ((12, 11), 10)]
)
def test_a_slow_layer_is_named_when_one_repeat_is_compared(counts, slow):
    result = compare([model(counts[0])], [model(counts[1], {slow: 1.2}, 1)])
    assert (result.one_repeat, result.verdict, named(result)) == (True, "slower", titles([slow]))
    assert result.after_ns / result.before_ns == pytest.approx(1 + 0.2 / counts[1], abs=0.005)


def test_one_repeat_lists_layers_in_order_and_none_for_a_change_in_all():
    everywhere = dict.fromkeys(range(1, 13), 1.5)
    result = compare([model(11)], [model(12, seed=1, Op1=everywhere, Op2={9: 2, 10: 2})])
    assert [one.layers for one in result.changes] == [["one repeat"], ["layer 9", "layer 10"]]


def test_a_layer_too_little_slower_for_any_one_op_is_found_by_its_total():
    result = compare([model(4, width=60)], [model(4, {3: 1.04}, 1, width=60)])
    assert named(result) == {"layer 3"}
    assert len(result.changes) > 40


def test_one_op_that_slows_its_layer_brings_no_others_with_it():
    after = model(8, seed=1, spread=0.02, width=30, Op29={5: 4})
    [change] = compare([model(8, spread=0.02, width=30)], [after]).changes
    assert (change.name, change.layers) == ("Op29", ["layer 5"])


def test_an_op_that_is_slower_in_most_layers_is_not_named_in_the_rest():
    [change] = compare([model(4)], [model(4, seed=1, Op0={1: 1.3, 2: 1.3, 4: 1.3})]).changes
    assert change.layers == ["layer 1", "layer 2", "layer 4"]


def test_the_terminal_names_the_layers_unless_all_are_slower(cli):
    def said(slow):
        after = made.write("b.csv", model(8, dict.fromkeys(slow, 1.2), 1))
        return cli("diff", made.write("a.csv", model(8)), after).said

    assert "Ops are slower only in layers 5-7 of 8." in said([5, 6, 7])
    assert "Ops are slower only in layer 1 of 8." in said([1])
    assert "only in" not in said(range(1, 9))


def slowed(rows, layers, length, period=10**6):
    """A pass has `period` rows: four head ops, and then layers of `length`."""
    return [
        row | {KERNEL: round(1.2 * float(row[KERNEL]))}
        if (n % period - 4) // length + 1 in layers
        else row
        for n, row in enumerate(rows)
    ]


@pytest.mark.parametrize("slow", [[1], [17], [32], [5, 6, 7, 8]])
def test_slow_layers_of_clip(data, slow):
    rows = made.read(data / "traces/clip_encoder_wormhole.csv")
    result = compare([rows], [slowed(rows, slow, 29, 936)])
    assert (result.verdict, named(result)) == ("slower", titles(slow))


@pytest.mark.parametrize(("side", "length"), [("before", 488), ("after", 524)])
@pytest.mark.parametrize("slow", [1, 2, 3, 4])
def test_a_slow_layer_of_pairformer(data, side, length, slow):
    rows = [made.read(data / f"traces/pairformer/{side}/run{n}.csv") for n in (1, 2)]
    three, four = map(made.load, rows)
    slow_three = made.load(slowed(rows[0], [slow], length)) if slow < 4 else three
    slow_four = made.load(slowed(rows[1], [slow], length))
    for sides in ((four, slow_four), (three, slow_four), ([three, four], [slow_three, slow_four])):
        result = tenspeed.diff(*sides)
        assert (result.verdict, named(result)) == ("slower", titles([slow]))
