"""Which step of prefill or decode is in scope. `made.script` explains the notation."""

import pytest

import made
from made import eager, op, script
from tenspeed.errors import TenspeedError
from tenspeed.trace.aside import without_prefetcher, without_set_up
from tenspeed.trace.phases import _phase_of, is_boundary
from tenspeed.trace.scope import Choice, choose_scope, region_of


def load(text):
    return made.load(eager(*script(text)))


def ops(trace, scope):
    return "".join(trace.ops[scope.start : scope.stop].filter(kind="device")["name"])


@pytest.mark.parametrize(
    ("title", "phase"),
    [
        ("prompt", "prefill"),
        ("DecodeStep", "decode"),
        ("decode_prompt_2", "decode"),
        ("prefill_and_decode", None),
        ("decode_attention", None),
        ("start", None),
    ],
)
def test_a_title_names_one_phase_or_none(title, phase):
    assert _phase_of(title) == phase
    assert is_boundary(title) == (bool(phase) or title == "start")


FOR_PREFILL = "For prefill, give --start-signpost "


@pytest.mark.parametrize(
    ("text", "chosen", "one_step", "advice"),
    [
        ("x [decode] ab", "xab", False, ""),
        ("x [prefill] [decode] ab", "xab", False, ""),
        ("[prefill] p [decode] a", "a", False, FOR_PREFILL + "prefill --end-signpost decode."),
        ("[decode] a [prefill] p", "a", False, FOR_PREFILL + "prefill."),
        ("[prefill] p [prefill] q", "q", True, ""),
        (
            "[prefill] p [prefill] q [decode] a",
            "a",
            False,
            FOR_PREFILL + "'prefill#2' --end-signpost decode.",
        ),
        ("[decode] a [decode] bc [decode] de", "de", True, ""),
        (
            "[decode] a [decode] bcd [decode] efg [decode] hi",
            "efg",
            True,
            "The decode step after it is unfinished.",
        ),
        ("[decode] ab [decode] c", "ab", True, "The decode step after it is unfinished."),
        ("[decode] abcd [decode] e [decode] fg [decode] hij", "hij", True, ""),
        ("[decode] ab [decode] c [other]", "c", True, ""),
        ("[start] [decode] a [decode] b [stop] [decode] c", "b", True, ""),
        ("[decode] c [other] [start] x [decode] a [stop]", "xa", False, ""),
        (
            "[generate_start] [prefill] p [decode] a [generate_end]",
            "a",
            False,
            FOR_PREFILL + "prefill --end-signpost decode.",
        ),
    ],
)
def test_the_last_whole_step_of_decode_is_chosen_among_several(text, chosen, one_step, advice):
    trace = load(text)
    scope = choose_scope(trace, Choice())
    assert (ops(trace, scope), scope.one_step, scope.advice) == (chosen, one_step, advice)


@pytest.mark.parametrize(
    ("text", "region", "chosen", "number"),
    [
        ("[decode] abc [decode] abc", "abcabc", "abc", 2),
        ("[decode] abc [decode] abc [decode] a", "abcabca", "abc", 2),
        ("[decode] abc [decode] abc [other] abc", "abc", "abc", None),
        ("[prefill] abc [decode] |abc |abc", "abcabc", "abc", 3),
        ("[prefill] pq [decode] abc", "abc", "abc", None),
        ("[prefill] pqrstuvw [decode] |abc |abc", "abcabc", "abc", None),
        ("[prefill] pqrstuvw [decode] abc abc", "abcabc", "abc", None),  # which may be steps
        ("[decode] pq [decode] abc abc", "abcabc", "abcabc", None),  # which are layers
        ("[prefill] pq [decode] ab [prefill] pq [decode] ab", "ab", "ab", None),
    ],
)
def test_a_step_that_is_the_last_pass_keeps_its_number_and_the_passes_before_it(
    text, region, chosen, number
):
    trace = load(text)
    scope = choose_scope(trace, Choice())
    assert (ops(trace, scope), scope.pass_number) == (chosen, number)
    assert ops(trace, region_of(trace, Choice())) == region


def test_later_kernels_move_up_by_the_time_of_the_set_up_that_is_left_out():
    marked = op("s", 5000, gap=700) | {"CONST_EVAL_OP": "true"}
    trace = without_set_up(made.load(eager(op("a"), marked, op("b"))))
    assert trace.rows.select("name", "position", "start_ns").rows() == [
        ("a", 0, 0),
        ("b", 1, 11_000),
    ]
    assert "5.00 µs" in trace.left_out


def test_passes_keep_their_ops_when_the_prefetcher_is_left_out():
    trace = without_prefetcher(made.load(eager(*[op("DramPrefetcher"), op("a"), op("b")] * 3)))
    assert [(one.start, one.stop, one.ops) for one in trace.passes] == [
        (0, 2, 2),
        (2, 4, 2),
        (4, 6, 2),
    ]


@pytest.fixture(scope="module")
def regions():
    return load(
        "[one_start] x [one_end] [mlp_start] a [mlp_end] [mlp_start] b [mlp_end] "
        "[mlp_start] [mlp_end] [mlp_start] c"
    )


@pytest.mark.parametrize(
    ("name", "chosen", "text"),
    [
        ("one", "x", "region 'one'"),
        ("ONE", "x", "region 'one'"),
        ("mlp", "b", "region 'mlp', number 2 of 4"),  # the third is empty, and the last cut short
        ("mlp#1", "a", "region 'mlp', number 1 of 4"),
        ("mlp#4", "c", "region 'mlp', number 4 of 4"),
    ],
)
def test_a_region_is_chosen_by_its_name_and_perhaps_its_number(regions, name, chosen, text):
    scope = choose_scope(regions, Choice(region=name))
    assert (ops(regions, scope), scope.text) == (chosen, text)


@pytest.mark.parametrize("name", ["mlp#0", "mlp#5", "other"])
def test_a_region_that_is_not_there_is_refused(regions, name):
    with pytest.raises(TenspeedError, match="no region is called"):
        choose_scope(regions, Choice(region=name))


@pytest.mark.parametrize(
    ("text", "number", "chosen", "words"),
    [
        ("abc [start] abc [stop]", 1, "abc", "pass 1 of 2 (warm)"),
        (
            "x [start] ab ab [stop] yz",
            1,
            "ab",
            "pass 1 of 2 (warm) from signpost 'start' to 'stop'",
        ),
    ],
)
def test_a_pass_is_numbered_in_the_whole_trace_if_that_has_passes(text, number, chosen, words):
    trace, choice = load(text), Choice(pass_number=number)
    scope = choose_scope(trace, choice)
    assert (ops(trace, scope), scope.text, region_of(trace, choice)) == (chosen, words, scope)
