"""Models are written as a head, the layers and a tail, with a letter for each op.

A capital has the small letter's name and another shape, and @ is attention.
"""

import random

import pytest

import made
import tenspeed
from made import eager, op, replayed, spell
from tenspeed.trace.layers import by_name, find_layers, leeway


def ops_of(model):
    letters = model.replace(" ", "")
    ops = [op("SDPAOperation") if c == "@" else spell(c)[0] for c in letters]
    return made.load(eager(*ops)).ops


def cut(model):
    """The model with spaces where its layers are found, or None if none are."""
    letters, stack = model.replace(" ", ""), find_layers(ops_of(model))
    if not stack:
        return None
    return " ".join(letters[start:stop] for start, stop, _ in stack.sections(len(letters)))


@pytest.mark.parametrize(
    "model",
    [
        "h ab ab t",
        "hij ab ab ab tuvw",
        "h abc abc ",  # two layers and no tail
        " abc abc t",
        "h Abcd abcd t",  # the first reads from other memory
        "h abxcd abcd abcd t",
        "h bcde abcde abcde t",
        "h abcd abcd abcD t",
        "h abcdxe abcdyze abcdxe abcdyze t",
        "h abcdxe abcdxe abcdyzwe abcdyzwe abcdyzwe t",
        "h abCde abcde abcde abCde abcde abcde t",  # full attention in every third
        "h axyxyxyxyb axyxyxyxyb t",
        "h xyzxyzxyzb xyzxyzxyzb t",
        "e abcdefgh abcdefgh xyxyxyxyxyxyxyxyxyxyt",  # an LM head in slices
        "h abcde abcde " + "x" * 20,
        "h abcdef abcdef abcdef abt",  # the final norm
        "h nmo@rsnmoxrs nmo@rsnmoxrs nmo@rsnmoxrs t",  # not cut between attention and MLP
        "h abacb abacb t",
        "pG abcdefgabhijkg abcdefgabhijkg t",
        "h abc abc xyxyxyxyt",
        "h abc abc adc t",
        "h abc adbec t",
        "h abc abc adbc adbc t",
        "ha acb ab ab ab t",
        " acdb ab ",
        "h ab@C ab@c t",
        "h@ a@b A@b ",
        "h@ a@badec a@ba@c a@ba@c t",
        "hc a@ba@cefgd a@ba@cd a@ba@cd a@ba@cd t",
        "pd abcadafghi abcadafghi abcadafghi abt",
        "pf abcdeafaijkl abcdeafaijkl abcdeafaijkl tbcdeaf",
        "h ab@cfde ab@cade ab@cade ab@cade tb@cade",
        "ph abcdijefgh abcdefgh abcdefgkkkkkkh abcdefgkkkkkkh t",
        "p axbcdefghijkmyn aubcdefghijkmvn t",
    ],
)
def test_the_layers_are_found(model):
    assert cut(model) == model


@pytest.mark.parametrize(
    "model",
    [
        "h abcd ABCD t",  # stages of a CNN
        "h abcd abCD t",
        "ab@c abfgh t",  # attention, then an MLP
        "hB ab aef t",
        "ab acdb t",
        "abcdefghi almi t",
        "h abcad abef abct",
        "p abcdef aijklmn tbcdef",
        "h abcdeafg abjklmg xyxyt",
    ],
)
def test_pieces_with_little_in_common_are_not_layers(model):
    assert cut(model) is None


@pytest.mark.parametrize(
    "model",
    [
        "h bcd abcd abcd t",
        "p cdefgh abcdefgh abcdefgh t",
        "p abcdefgh abcdefgh abcdet",
        "pefgh abcdefgh abcdefgh t",
        "pdefgh a@cdefgh a@cdefgh t",
        "p a@cdefgh a@cdefgh a@cdt",
        "p abcdefgh abcdefgh abct",
        "p abcdefgh abcdefgh abcd",
        "p abcdefgh abcdefgh abcdefgh abcxht",
        "p abcdefgh abcdefgh abcdxh t",
    ],
)
def test_a_piece_with_under_three_quarters_of_a_layer_is_in_the_head_or_the_tail(model):
    assert cut(model) == model


@pytest.mark.parametrize(
    ("layer_ops", "outside_ops", "found"),
    [
        (3, 24, True),
        (3, 25, False),
        (13, 100, True),
        (13, 101, False),
        (60, 120, True),
        (60, 121, False),
    ],
)
def test_layers_are_half_of_a_pass_or_a_fifth_beside_100_ops(layer_ops, outside_ops, found):
    letters = [chr(0x4E00 + n) for n in range(layer_ops + outside_ops)]
    model = "".join(letters[:layer_ops] * 2 + letters[layer_ops:])
    assert bool(cut(model)) == found


@pytest.mark.parametrize(
    ("short", "most"),
    [("abz", 4 * 3), ("a@z", 12 * 3)],
)
def test_a_kind_may_be_4_times_as_long_as_another_or_12_with_attention(short, most):
    def model(ops):
        return f"h {short[:2]}{'x' * (ops - 3)}z {short} t"

    assert cut(model(most)) == model(most)
    assert cut(model(most + 1)) != model(most + 1)


@pytest.mark.parametrize(("slice_ops", "winner"), [("uvwxyz", "abcdefgh"), ("tuvwxyz", "tuvwxyz")])
def test_a_repeat_of_few_distinct_ops_counts_for_less(slice_ops, winner):
    # 48 ops of 8 kinds, against 60 of 6 kinds or 56 of 7.
    model = "p" + "abcdefgh" * 6 + slice_ops * (60 // len(slice_ops))
    assert cut(model).split(" ")[2] == winner


@pytest.mark.parametrize("clutter_first", [True, False])
def test_when_few_anchors_can_be_tried_the_widest_go_first(monkeypatch, clutter_first):
    monkeypatch.setattr("tenspeed.trace.cuts._MAX_OPS_READ", 0)
    # Twenty pairs of ops, each of which recurs once, close by.
    clutter = "".join((chr(0x4E00 + n) + chr(0x4F00 + n)) * 2 for n in range(20))
    layers = "abcdefghixj abcdefghiyzj abcdefghixj"
    model = f"{clutter} {layers} t" if clutter_first else f"p {layers} {clutter}"
    assert cut(model) == model


def test_kinds_are_numbered_as_they_appear_and_may_go_by_name():
    ops = ops_of("h Abcd abcd abxcd abcd t")
    stack = find_layers(ops)
    assert (stack.kinds, by_name(ops, stack).kinds) == ((0, 1, 2, 1), (0, 0, 1, 0))
    assert stack.moved(10).spans == [(11, 15), (15, 19), (19, 24), (24, 28)]
    assert [title for *_, title in stack.sections(19)] == [
        *("head", "layer 1", "layer 2", "layer 3", "layer 4", "tail")
    ]


@pytest.mark.parametrize(
    ("model", "shifts"),
    [
        ("h abc abc t", [0]),
        ("hC abc abc t", [-1, 0]),
        ("h abc abc ABt", [0, 1, 2]),
        ("ABC abc abc t", [-2, -1, 0]),  # never by a whole layer
        ("abcd", [0]),
    ],
)
def test_edges_can_shift_where_the_head_or_the_tail_has_a_layers_names(model, shifts):
    ops = ops_of(model)
    assert list(leeway(ops, find_layers(ops))) == shifts


@pytest.mark.parametrize("seed", range(60))
def test_random_models_are_recovered(seed):
    rng = random.Random(seed)
    shapes = iter(range(1, 1000))

    def some(least, most):
        names = rng.choices("abcdef", k=rng.randint(least, most))
        return [op(name, inputs=[made.tensor(32, next(shapes))]) for name in names]

    head, tail, count, passes = some(1, 6), some(0, 6), rng.randint(2, 6), rng.randint(1, 3)
    opening, closing = some(3, 8), some(1, 3)
    layer = opening + some(1, 3) * rng.choice([0, 0, 2, 3]) + closing
    layers = [layer] * count
    if seed % 3 == 1:
        layers[0] = opening + some(1, 2) + layer[len(opening) :]
    elif seed % 3 == 2:
        layers = [opening + some(1, 3) + closing, opening + some(2, 4) + closing] * count
    model = head + [one for ops in layers for one in ops] + tail
    rows = (
        replayed(model, replays=passes - 1) if passes > 1 and seed % 2 else eager(*model * passes)
    )
    found = tenspeed.layers(made.load(rows))
    assert (found.passes, found.layers) == (passes, len(layers))
    assert (found.head_ops, found.tail_ops) == (len(head), len(tail))
    assert found.ops_per_layer == len(layers[1])
