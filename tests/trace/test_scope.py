import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import made
from made import REPLAY, Run, eager, op, signpost, tensor
from tenspeed.trace.repeats import dominant_repeat

MODEL = "H" + "abcdefgh" * 2 + "T"


def script(text):
    """A letter is an op, [title] a signpost, and | a pause before the next op."""
    steps = []
    for word in text.split():
        if word.startswith("["):
            steps.append(signpost(word[1:-1]))
        else:
            steps += [
                op(c, gap=10**6 if word[n - 1] == "|" else 900)
                for n, c in enumerate(word)
                if c != "|"
            ]
    return steps


def names(result):
    return "".join(one["name"] for one in result["ops"])


@pytest.mark.parametrize(
    ("text", "passes", "chosen"),
    [
        ("abc", 1, "abc"),
        ("aaaaaa", 1, "aaaaaa"),
        ("abc abc abc", 3, "abc"),
        ("habababt habababt", 2, "habababt"),
        ("habt habt ha", 3, "habt"),
        ("h abc abc abc t", 1, "habcabcabct"),
        ("h abc abc abc", 1, "habcabcabc"),
        ("h [layer] abc [layer] abc", 1, "habcabc"),
        ("s [run] abc [run] abc", 2, "abc"),
        ("s |abc |abc", 2, "abc"),
        (f"s {MODEL} {MODEL}", 2, MODEL),
        (f"{MODEL} {MODEL} z", 2, MODEL),
        ("h nababababt nababababt", 1, "hnababababtnababababt"),
        ("[layer0] abc [layer1] abc", 1, "abcabc"),
        ("hWabXabt |hababt", 2, "hababt"),
        ("hababt |hab", 1, "hababthab"),
        ("uvwxyz |abcd |abcd", 2, "abcd"),
        ("x [start] a [done] b [stop] y", 1, "ab"),
        ("h [start] abab [stop] t h [start] abab [stop] t", 2, "abab"),
        ("x [start] a [stop] y [start] bc [stop] z", 1, "bc"),
        ("xyz [start] ab ab [stop] uvw", 1, "ab"),
        ("x [Start] a [Stop]", 1, "xa"),
        ("x [start] a [stop] [start] y", 1, "a"),
    ],
)
def test_default_scope(report, text, passes, chosen):
    result = report(eager(*script(text)))
    assert (result["passes"], names(result)) == (passes, chosen)


def test_the_scope_line_owns_up_to_doubt_and_to_stray_ops(cli):
    def first_line(text):
        return cli("report", made.write("t.csv", eager(*script(text)))).said

    assert "If these repeats are layers, give --all" in first_line("abc abc")
    assert "left out: 1 op. For others" in first_line("s |abc |abc")


def test_a_pass_has_one_number_everywhere(cli, report):
    path = made.write("t.csv", eager(*script("abc [start] abc abc [stop]")))
    chosen = report(path)
    assert chosen["scope"]["pass"] == 3
    assert report(path, "--pass", 3)["ops"] == chosen["ops"]
    assert "Pass 3 of 3" in cli("op", path, chosen["ops"][0]["id"]).out


def test_a_sweep_has_no_passes(report):
    rows = eager(*(op(name, inputs=[tensor(32, n)]) for n in (32, 64, 96) for name in "ab"))
    assert report(rows)["passes"] == 1


def test_addresses_and_positions_do_not_tell_passes_apart(report):
    rows = eager(
        *(op(x, attributes={"cur_pos": n, "s": f"S(address={n})"}) for n in (1, 2) for x in "ab")
    )
    assert report(rows)["passes"] == 2


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        ("--all", "abcde"),
        ("--start-signpost s", "bcde"),
        ("--end-signpost e", ""),
        ("--start-signpost s --end-signpost e", "b"),
        ("--start-signpost s --end-signpost s", "bc"),
        ("--start-signpost s#2 --end-signpost e", "d"),
    ],
)
def test_named_signposts(cli, report, flags, chosen):
    path = made.write("t.csv", eager(*script("[e] a [s] b [e] c [s] d [e] e")))
    if chosen:
        assert names(report(path, *flags.split())) == chosen
    else:
        assert "no device op" in cli("report", path, *flags.split(), code=2).err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--start-signpost decoed", "Use 'decode', 'prefill' (2 times)"),
        ("--start-signpost decode --end-signpost prefill", "comes after the start"),
        ("--pass 3", "no pass 3"),
        ("--all --pass 1", "--all takes every op"),
    ],
)
def test_a_scope_that_does_not_exist(cli, flags, words):
    path = made.write("t.csv", eager(*script("[prefill] a [prefill] b [decode] c")))
    assert words in cli("report", path, *flags.split(), code=2).err


def test_regions_nest_and_repeat(cli, report):
    text = "a [net] [attn_start] b [attn_end] c [attn_start] d [attn_end] [net_END] [x] e [y] f"
    result = report(eager(*script(text)))
    assert [one["region"] for one in result["ops"]] == [
        *(None, "net / attn", "net", "net / attn", "x", "y")
    ]
    assert [(r["start_signpost"], r["ops"]) for r in result["regions"]] == [
        *(("net", 3), ("attn_start", 1), ("attn_start#2", 1), ("x", 1), ("y", 1))
    ]
    assert "Regions: net, attn (x2), x, y." in cli("report", "trace.csv").said


@given(st.lists(st.sampled_from(["a", "[x]", "[x_END]", "[y_start]", "[y_end]", "[stop]"])))
def test_regions_never_cross(words):
    from tenspeed.trace.regions import Signpost, find_regions

    posts = [Signpost(word[1:-1], n, 1) for n, word in enumerate(words) if word != "a"]
    spans = [(r.opener.position, r.stop) for r in find_regions(posts, len(words))]
    assert all(start < stop for start, stop in spans)
    assert not any(a < c < b < d for a, b in spans for c, d in spans)


def test_eager_capture_and_replays(report):
    ops = [op(name, {0: 10, 1: 11}) for name in "habababt"]
    run = Run().eager(op("Setup", {0: 1, 1: 1}), ops[0], ops[1] | {"wait": 10**9}, *ops[2:])
    captured = run.capture(*ops)
    run.replay(captured).replay(captured).replay(captured)
    lost = [r for r in run.rows if not (r.get(REPLAY) == 3 and r["OP CODE"] == "t")]
    result = report(lost)
    kinds = [(one["kind"], one["whole"]) for one in result["pass_list"]]
    assert kinds == [("cold", True), ("replay", True), ("replay", True), ("replay", False)]
    assert (result["scope"]["pass"], names(result)) == (3, "habababt")
    assert "number 4 did not run whole" in result["warnings"][0]
    assert "give --pass 3" in " ".join(report(lost, "--pass", 1)["warnings"])


def test_a_pass_can_take_several_traces(report):
    run = Run().eager(op("s"))
    model, sampling = run.capture(*script("abab")), run.capture(*script("cd"))
    for _ in range(3):
        run.replay(model, 0).replay(sampling, 1)
    result = report(run.rows)
    assert (result["passes"], names(result)) == (3, "ababcd")


def test_layers_inside_one_replay_are_not_passes(report):
    run = Run()
    result = report(run.replay(run.capture(*script("ababab"))).rows)
    assert (result["passes"], names(result)) == (1, "ababab")


@settings(max_examples=400)
@given(
    st.text("xy", max_size=3),
    st.lists(st.tuples(st.text("abc", min_size=1, max_size=4), st.integers(1, 9)), min_size=1),
    st.integers(2, 6),
    st.text("uv", max_size=3),
)
def test_the_repeated_block_is_recovered(head, parts, repeats, tail):
    block = "H" + "".join(part * times for part, times in parts) + "T"
    run = dominant_repeat(head + block * repeats + tail)
    if len(head + tail) < len(block) * repeats:
        assert (run.start, run.length, run.period) == (len(head), len(block) * repeats, len(block))


@settings(max_examples=400)
@given(st.text("ab", max_size=40))
def test_a_run_found_is_a_run(text):
    if run := dominant_repeat(text):
        inside = text[run.start : run.stop]
        assert inside[run.period :] == inside[: -run.period]
        assert len(inside) >= 2 * run.period
        assert len(set(inside)) > 1
