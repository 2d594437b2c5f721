"""Which passes a made-up trace has. `made.script` explains the notation."""

import pytest

import made
from made import KERNEL, REPLAY, Run, eager, op, script

LAYERS = "abcdefgh" * 2


def passes(rows):
    """The ops of each pass, with a ? if it is not whole."""
    trace = made.load(rows)
    names = [name * (kind == "device") for name, kind in trace.ops.select("name", "kind").rows()]
    return " ".join("".join(names[p.start : p.stop]) + "?" * (not p.whole) for p in trace.passes)


def with_replays(text):
    """A word such as `0:abc` is a replay of trace 0, and any other word runs eagerly."""
    run, captured = Run(), {}
    for word in text.split():
        trace, _, ops = word.rpartition(":")
        if not trace:
            run.eager(*script(ops))
            continue
        if trace not in captured:
            captured[trace] = run.capture(*script(ops))
        run.replay(captured[trace][: len(ops)], int(trace))
    return run.rows


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("ab ab", "ab ab"),
        ("abc abc a", "abc abc a?"),
        ("s |abc |abc t", "sabcabct"),
        ("sc |abc |abc", "abc abc"),
        ("s abc abc |abc", "abc abc abc"),
        ("s |abc |abc |a", "abc abc a?"),
        ("sc [run] abc [run] abc", "abc abc"),
        ("s [run1] abc [run2] abc", "abc abc"),
        ("s abc [run] abc", "sabcabc"),
        ("aXbYc |abc |abc |abc", "aXbYc abc abc abc"),
        ("aXb |ab", "aXb ab"),
        ("aXYb |ab", "aXYbab"),  # too short for a second pass
        ("aXbc abc", "aXbcabc"),  # no pause
        ("aXbc |bac", "aXbcbac"),  # in another order
        ("abXc |abX", "abXc abX?"),
        ("hababt |h", "hababt h?"),
        ("hababt h", "hababth"),  # a model may end with the op that opens it
        ("abcdefghij abcdefg", "abcdefghijabcdefg"),
        ("abcdefghij abcdefgh", "abcdefghij abcdefgh?"),
        ("s abcdefghij abcdefgh", "sabcdefghijabcdefgh"),
        ("s abcdefghij |abcdefg", "sabcdefghij abcdefg?"),
        ("s abcdefghij |abcdefgh", "abcdefghij abcdefgh?"),
        ("[layer1] abcdefghij [layer2] abcdefgh", "abcdefghijabcdefgh"),
        (f"s H{LAYERS}T |Ha", f"H{LAYERS}T Ha?"),
        (f"s H{LAYERS}T Habcdefgh", f"H{LAYERS}T Habcdefgh?"),
        (f"s H{LAYERS}T Habcdefg", f"sH{LAYERS}THabcdefg"),
        (f"Pxyxy STUVWXYZ H{LAYERS} STUVWXYZ", f"PxyxySTUVWXYZH{LAYERS}STUVWXYZ"),  # like tails
        ("WhXabYababt |hab", "WhXabYababt hab?"),
        ("WhXabYababt |ab", "WhXabYababtab"),  # that is how a layer opens, not the model
        (f"H{LAYERS}abcd", f"H{LAYERS}abcd?"),
        (f"H{LAYERS}abc", f"H{LAYERS}abc"),
        (f"H{LAYERS}abcdT", f"H{LAYERS}abcdT"),
        ("aXa |aa", "aXaaa"),  # one op over and over
        (f"s {f'HIJK{LAYERS}WXYZ' * 2}", f"HIJK{LAYERS}WXYZ HIJK{LAYERS}WXYZ"),
        (f"s {f'HIJKL{LAYERS}WXYZ' * 2}", f"s{f'HIJKL{LAYERS}WXYZ' * 2}"),  # under two thirds
        (f"s {'HabcdefgabcdefgT' * 2}", f"s{'HabcdefgabcdefgT' * 2}"),  # too short for layers
    ],
)
def test_eager_passes(text, found):
    assert passes(eager(*script(text))) == found


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("0:abc", "abc"),
        ("s 0:abc", "sabc"),
        ("abc abc 0:abc z", "abc abc abc"),
        ("s abc abc 0:abc", "abc abc abc"),
        ("abc s 0:abc", "abc abc"),
        ("aXbc 0:abc", "aXbc abc"),
        ("s 0:abc 0:abc", "abc abc"),
        ("s 0:abc 0:ab 0:abc", "abc ab? abc"),
        ("0:abc 0:abc 0:ab", "abc abc ab?"),
        ("0:abab 0:abab", "abab abab"),
        ("e 0:abc e 0:abc", "eabc eabc"),
        ("e 0:abc e 0:abc e", "abc abc"),
        ("s 0:ab x 1:cd 0:ab x 1:cd", "abxcd abxcd"),
        ("0:ab cd 1:cd", "ab cd cd"),
    ],
)
def test_replayed_passes(text, found):
    assert passes(with_replays(text)) == found


@pytest.mark.parametrize(
    ("pause_ns", "inner_ns", "count"),
    [(100_000, 1000, 1), (100_001, 1000, 2), (600_000, 300_000, 1), (600_001, 300_000, 2)],
)
def test_a_pause_is_over_100_us_and_twice_any_gap_in_its_pass(pause_ns, inner_ns, count):
    block = [op("a", gap=pause_ns), op("b", gap=inner_ns), op("c")]
    assert len(made.load(eager(op("s"), *block * 2)).passes) == count


@pytest.mark.parametrize(
    ("text", "certain"),
    [("abc abc", False), ("abc |abc", True), (f"H{LAYERS} H{LAYERS}", True), ("abc", True)],
)
def test_bare_repeats_may_be_layers(text, certain):
    assert {one.certain for one in made.load(eager(*script(text))).passes} == {certain}


@pytest.mark.parametrize(("wait_ns", "kind"), [(4_000_000, "warm"), (4_000_001, "cold")])
def test_a_pass_is_cold_if_over_half_of_it_is_compilation(wait_ns, kind):
    ops = op("a", 2_000_000), op("b", 1_000_000, gap=wait_ns), op("c", 500_000, gap=500_000)
    (found,) = made.load(eager(*ops)).passes
    assert (found.kind, found.ops, found.kernel_ns) == (kind, 3, 3_500_000)


@pytest.mark.parametrize(("text", "kind"), [("ef 0:ab", "warm"), ("ef 0:abc", "replay")])
def test_a_pass_is_a_replay_if_over_half_of_it_is_replayed(text, kind):
    assert [one.kind for one in made.load(with_replays(f"{text} {text}")).passes] == [kind] * 2


@pytest.mark.parametrize(("untimed", "found"), [("d", "abcd abcd"), ("cd", "abcd abcd?")])
def test_a_pass_is_whole_if_over_half_of_it_is_timed(untimed, found):
    rows = with_replays("0:abcd 0:abcd")
    for row in rows:
        if row.get(REPLAY) == 2 and row["OP CODE"] in untimed:
            row[KERNEL] = ""
    assert passes(rows) == found


def test_each_pass_has_its_own_kernel_time():
    trace = made.load(eager(op("a", 1), op("b", 20), op("a", 300), op("b", 4000)))
    assert [one.kernel_ns for one in trace.passes] == [21, 4300]
