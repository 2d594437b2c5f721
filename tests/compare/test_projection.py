"""From the layers that were profiled to the whole model."""

import pytest

import made
import tenspeed
from made import GAP, eager, matmul, op, replayed, spell


def layers(text, **options):
    return tenspeed.layers(made.load(replayed(spell(text, 1000))), **options)


@pytest.mark.parametrize(
    ("model", "counts", "whole", "ops"),
    [
        ("h abc abc t", None, [2], 8),
        ("h abc abc t", 1, [1], 5),
        ("h abxcd abcd abcd t", 10, [1, 9], 2 + 5 + 9 * 4),
        ("h abxcd abcd abcd t", [3, 0], [3, 0], 2 + 3 * 5),
        ("h abcdxe abcdyze abcdxe abcdyze t", 12, [6, 6], 2 + 6 * 6 + 6 * 7),
    ],
)
def test_each_kind_runs_as_often_as_the_model_has_it(model, counts, whole, ops):
    found = layers(model, model_layers=counts)
    assert [kind.model_layers for kind in found.kinds] == whole
    assert [kind.ops for kind in found.kinds] == [*dict.fromkeys(map(len, model.split()[1:-1]))]
    assert (found.projection.layers, found.projection.kernel_ns) == (sum(whole), 1000 * ops)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("abc", {"model_layers": 2}, "no layers repeat"),
        ("h abxcd abcd abcd t", {"model_layers": [0, 5]}, "at least 1 for the first"),
        ("h abxcd abcd abcd t", {"model_layers": [1, -1]}, "1 of 5 ops, 2 of 4 ops"),
        ("abc", {"end_to_end_ms": 0}, "is no time"),
        ("abc", {"end_to_end_ms": 1e12}, "is no time"),
        ("h abxcd abcd abcd t", {"num_layers": 1}, "it has 3 layers of 4 ops"),
        ("abc", {"num_layers": 2}, "no layers repeat"),
    ],
)
def test_counts_and_times_that_cannot_be_are_refused(model, options, words):
    with pytest.raises(tenspeed.TenspeedError, match=words):
        layers(model, **options)


def test_a_model_without_layers_is_its_own_projection():
    found = layers("abc", num_layers=1)
    assert (found.head_ops, found.tail_ops, found.kinds, found.warnings) == (0, 0, [], ())
    assert (found.projection.layers, found.projection.device_ns) == (0, 3000 + 2 * 1000)
    assert layers("a").projection.device_ns == 1000


def test_without_gaps_there_is_no_device_time():
    rows = [row | {GAP: ""} for row in replayed(spell("abc"))]
    assert tenspeed.layers(made.load(rows)).projection.device_ns is None


def test_totals_are_of_one_layer_and_the_floor_says_what_it_covers():
    layer = [matmul(32, 256, 512, 30_000, gap=200), op("MadeUp", 10_000, inputs=[], outputs=[])]
    ends = [op(name, 20_000, inputs=[], outputs=[]) for name in "HT"]
    found = tenspeed.layers(made.load(replayed([ends[0], *layer * 4, ends[1]])))
    [mid] = found.totals.filter(group="decoder-mid").to_dicts()
    assert (mid["layers"], mid["ops"], mid["kernel_ns"], mid["gap_ns"]) == (3, 2, 40_000, 1200)
    assert found.projection.floor_ns == pytest.approx(4 * mid["floor_ns"])
    assert found.projection.floored_percent == 60


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("h abc abc t", {"end_to_end_ms": 0.5}, ["set beside 2 layers"]),
        ("h abc abc t", {"end_to_end_ms": 0.031, "model_layers": 10}, ["less than the kernels'"]),
        ("h abc abc t", {"end_to_end_ms": 0.032, "model_layers": 10}, []),
        ("abc", {"end_to_end_ms": 0.5}, []),
    ],
)
def test_an_end_to_end_time_that_does_not_fit_is_pointed_out(model, options, words):
    warnings = layers(model, **options).warnings
    assert all(word in warning for word, warning in zip(words, warnings, strict=True))


def test_a_count_of_the_models_layers_says_that_bare_repeats_are_layers():
    trace = made.load(eager(*spell("abc abc")))
    assert tenspeed.layers(trace, model_layers=8).layers == 2
    assert tenspeed.layers(trace, num_layers=2).warnings == ()
    assert tenspeed.layers(trace, num_layers=1).passes == 2
