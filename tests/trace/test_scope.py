import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import made
from made import REPLAY, Run, eager, op, script, tensor
from tenspeed.trace.regions import Signpost, find_regions
from tenspeed.trace.scope import Choice, after_last_signpost, choose_scope, region_of

MODEL = "H" + "abcdefgh" * 2 + "T"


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
        ("hababt |hab", 2, "hababt"),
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
def test_regions_cross_only_where_two_pairs_of_signposts_do(words):
    def cross(regions):
        spans = [(r.opener.position, r.stop) for r in regions]
        return any(a < c < b < d for a, b in spans for c, d in spans)

    posts = [Signpost(word[1:-1], n, 1) for n, word in enumerate(words) if word != "a"]
    regions = find_regions(posts, len(words))
    assert all(r.opener.position < r.stop for r in regions)
    assert cross(regions) == cross(r for r in regions if r.paired)


def test_pairs_of_signposts_that_cross_keep_their_own_ends(report):
    result = report(eager(*script("[x] a [y] b [x_end] cd [y_end] e")))
    assert [(r["start_signpost"], r["ops"]) for r in result["regions"]] == [("x", 2), ("y", 3)]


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
    assert "Pass 4 of 4 is unfinished" in result["warnings"][0]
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


@pytest.mark.parametrize(
    ("text", "flags", "chosen"),
    [
        ("[start] a [stop] b", "", "a"),
        ("x [start] a [stop] [start] [stop] y", "", "a"),
        ("x [start] a [stop] y", "--pass 1", "a"),
        ("ab [start] ab [stop]", "--pass 1", "ab"),
        ("[s] a [e] b", "--start-signpost s", "ab"),
        ("[s] a [s] b", "--start-signpost s --end-signpost s", "a"),
        ("a [x;y] b", "--start-signpost x,y", "b"),
        ("uvwxyz [s] abc abc", "--start-signpost s --pass 2", "abc"),
        ("abc abc ab [s] c", "--start-signpost s", "c"),
    ],
)
def test_signposts_and_passes_together(report, text, flags, chosen):
    assert names(report(eager(*script(text)), *flags.split())) == chosen


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("abc", "", "everything"),
        ("abc abc a", "", "pass 2 of 3 (warm)"),
        ("abc abc a", "--pass 3", "pass 3 of 3 (warm, incomplete)"),
        ("a [s] b", "--end-signpost s", "from the beginning to 's'"),
        ("ab [s] ab ab", "--start-signpost s", "from signpost 's' to the end"),
        (
            "ab [s] ab",
            "--start-signpost s --pass 2",
            "pass 2 of 2 (warm) from signpost 's' to the end",
        ),
        # The passes of the whole trace stop just short of the scope, so it is searched by itself.
        (
            "|abc |abc |abc [s] xy xy",
            "--start-signpost s --pass 2",
            "pass 2 of 2 (warm) from signpost 's' to the end",
        ),
    ],
)
def test_the_scope_is_put_in_words(report, text, flags, words):
    assert report(eager(*script(text)), *flags.split())["scope"]["text"] == words


@pytest.mark.parametrize(("number", "ops"), [(1, "PaQb"), (2, "RaSbT")])
def test_a_pass_takes_the_host_ops_before_it_and_the_last_those_after(number, ops):
    steps = [made.host(c, 10) if c.isupper() else op(c) for c in "PaQbRaSbT"]
    trace = made.load(eager(*steps))
    scope = choose_scope(trace, Choice(pass_number=number))
    assert "".join(trace.ops["name"][scope.start : scope.stop]) == ops


@pytest.mark.parametrize(
    ("text", "stray_ops", "may_be_layer"),
    [("abc", 0, False), ("ab ab", 0, True), ("st |abc |abc", 2, False)],
)
def test_the_scope_knows_what_it_leaves_out(text, stray_ops, may_be_layer):
    scope = choose_scope(made.load(eager(*script(text))), Choice())
    assert (scope.stray_ops, scope.may_be_layer) == (stray_ops, may_be_layer)


@pytest.mark.parametrize(
    ("text", "ops"), [("a [x] b [y] c", "c"), ("a [x] b [y]", "b"), ("a [x]", "a"), ("ab", "ab")]
)
def test_the_last_stretch_between_signposts_that_has_ops(text, ops):
    trace = made.load(eager(*script(text)))
    scope = after_last_signpost(trace)
    assert "".join(trace.ops["name"][scope.start : scope.stop]) == ops


def test_an_unknown_signpost_gets_three_close_titles_and_then_the_rest(cli):
    titles = ["a", "stexxp", "stexp", "step1", "stepp1", *(f"z{n}" for n in range(50))]
    path = made.write("t.csv", eager(*map(made.signpost, titles), op("a")))
    said = cli("report", path, "--start-signpost", "step", code=2).said
    offered = re.findall("'(.*?)'", said.partition("Use ")[2])
    assert (len(offered), offered[3]) == (40, "a")


@pytest.mark.parametrize(
    ("text", "regions"),
    [
        ("[x] a [y] b", ["x", "y"]),
        ("[n] [x] a [y] b [n_end] c", ["n / x", "n / y", None]),
        ("[x] a [n] b [n_end] c", ["x", "x / n", "x"]),
        ("[x] a [y_end] b", ["x", None]),
        ("[x] [x] a [x_end] b [x_end] c", ["x / x", "x", None]),
        ("[begin_x] a [end_x] b", ["x", None]),
        ("[start] a [stop] b", ["start", None]),
        ("[n] [m] [x] a [x_end] b [m_end] c [n_end]", ["n / m / x", "n / m", "n"]),
        ("[n] [x] a [x_end] [y] b [y_end] [n_end] c", ["n / x", "n / y", None]),
    ],
)
def test_each_op_is_in_its_innermost_region(report, text, regions):
    assert [one["region"] for one in report(eager(*script(text)), "--all")["ops"]] == regions


def test_a_module_is_closed_once_under_either_of_its_names():
    titles = ["net started", "net module started", "net module finished", "net finished"]
    regions = find_regions([Signpost(title, n, 1) for n, title in enumerate(titles)], 9)
    assert [(r.path, r.stop, r.paired) for r in regions] == [
        ("net", 3, True),
        ("net / net module", 2, True),
    ]


def test_a_path_names_eight_outer_regions_at_most():
    titles = [*"abcdefghijk", *(f"{c}_end" for c in "kjihgfedcba")]
    regions = find_regions([Signpost(title, n, 1) for n, title in enumerate(titles)], 99)
    assert regions[-1].path == " / ".join("cdefghijk")


@pytest.mark.parametrize(
    ("start", "end", "span"),
    [(None, None, (2, 3)), ("start", None, (2, 5)), (None, "stop", (0, 3))],
)
def test_one_named_signpost_replaces_the_default_region(start, end, span):
    region = region_of(made.load(eager(*script("a [start] b [stop] c"))), Choice(False, start, end))
    assert (region.start, region.stop) == span
