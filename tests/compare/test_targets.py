"""tt-metal's own targets files, and files that are wrong."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import made
import tenspeed
from made import eager, op, replayed

LAYER = [("Norm", 5000), ("Matmul", 10_000), ("Matmul", 30_000), ("Add", 2000), ("Matmul", 70_000)]
MARGIN = "kernel_duration_relative_margin"


def entries(ops, margin=0.05):
    names = [name for name, _ in ops]
    return {
        f"{name}_{names[:n].count(name)}": {"kernel_duration": ns, MARGIN: margin}
        for n, (name, ns) in enumerate(ops)
    }


def ops_of(*parts):
    return [op(name, ns) for part in parts for name, ns in part]


@pytest.fixture
def failures(as_json):
    def run(rows, targets, *flags, code=1):
        Path("t.json").write_text(json.dumps(targets, sort_keys=True))
        result = as_json("check", rows, "--targets", "t.json", *flags, code=code)
        return [(one["group"], one["key"], one["kind"]) for one in result["failures"]]

    return run


HEAD, TAIL = [("Embed", 100)], [("Norm", 4000), ("ArgMax", 900)]
FORMS = {
    "decoder-mid": {"decoder-first": entries(LAYER), "decoder-mid": entries(LAYER)},
    "decoder": {"decoder": entries(LAYER), "model_tail": entries(TAIL)},
    "layer": entries(LAYER),
}


@pytest.mark.parametrize("group", FORMS)
def test_each_form_is_judged_by_its_own_margins(failures, group):
    def rows(layer):
        return replayed(ops_of(HEAD, LAYER, layer, layer, TAIL))

    assert failures(rows([("Norm", 5200), *LAYER[1:]]), FORMS[group], code=0) == []
    assert failures(rows([("Norm", 5300), *LAYER[1:]]), FORMS[group]) == [
        (group, "Norm_0", "slower")
    ]
    with_one_more = [LAYER[0], ("Matmul", 500), *LAYER[1:]]
    assert failures(rows(with_one_more), FORMS[group]) == [(group, "Matmul_0", "new")]
    assert failures(rows(LAYER[:2] + LAYER[3:]), FORMS[group]) == [(group, "Matmul_1", "missing")]


def test_keys_at_the_top_find_their_layer_in_a_run_of_one(failures):
    head = [("Embed", 100), ("Matmul", 50)]
    failures(eager(*ops_of(head, LAYER, TAIL)), FORMS["layer"], code=0)
    longer = [*LAYER[:2], ("Copy", 10), *LAYER[2:]]
    assert failures(eager(*ops_of(head, longer, TAIL)), FORMS["layer"]) == [
        ("layer", "Copy_0", "new")
    ]


@pytest.mark.parametrize("slid", [0, 1])
def test_the_window_is_where_the_targets_have_it(failures, slid):
    """The head ends as a layer does. tt-metal starts the layers there; Galaxy's test does not."""
    rows = eager(*ops_of(HEAD, LAYER[-1:], LAYER * 3, TAIL))
    layer, tail = (LAYER[-1:] + LAYER[:-1], LAYER[-1:] + TAIL) if slid else (LAYER, TAIL)
    failures(rows, {"decoder-mid": entries(layer), "model-tail": entries(tail)}, code=0)
    failures(rows, {"decoder-mid": entries(layer)}, code=0)


def test_galaxys_mean_over_chips(failures, cli):
    uneven = [op(name, {0: ns // 2, 1: 3 * ns // 2}) for name, ns in HEAD + LAYER * 2 + TAIL]
    failures(replayed(uneven), FORMS["decoder"], "--like", "galaxy", code=0)
    assert "--like galaxy" in cli("check", "t1.csv", "--targets", "t.json", code=1).said


@pytest.mark.parametrize("group", FORMS)
def test_an_update_keeps_the_form(cli, group):
    Path("t.json").write_text(json.dumps(FORMS[group], indent=4, sort_keys=True) + "\n")
    before = Path("t.json").read_text().splitlines()
    slower = [*LAYER[:3], ("Add", 2500), LAYER[4]]
    made.write("t.csv", eager(*ops_of(HEAD, LAYER, slower, TAIL)))
    assert "1 changed" in cli("baseline", "t.csv", "-o", "t.json", "--update").out
    after = Path("t.json").read_text().splitlines()
    changed = [new.strip() for old, new in zip(before, after, strict=True) if old != new]
    assert changed == ['"kernel_duration": 2500.0,']


def entry(**fields):
    return json.dumps({"decoder-mid": {"Mm_0": {"kernel_duration": 1, MARGIN: 0.1} | fields}})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot read"),
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "the top"),
        ("{}", "no targets"),
        ('{"decoder-mid": {}}', "no targets"),
        ('{"decoder_mid": {"Mm_0": {}}}', "'decoder_mid' is no group"),
        ('{"decoder-mid": {"Mm": {}}}', "decoder-mid.Mm does not end in a number"),
        ('{"decoder-mid": {"Mm_0": {}}}', "Mm_0 has no kernel_duration"),
        ('{"decoder-mid": {"Mm_0": {}, "Mm_0": {}}}', "'Mm_0' stands twice"),
        (entry(kernel_duration="fast"), "decoder-mid.Mm_0.kernel_duration is wrong"),
        (entry(kernel_duration=None), "decoder-mid.Mm_0.kernel_duration is wrong"),
        (entry(kernel_duration=float("nan")), "kernel_duration is not a number"),
        (entry(**{MARGIN: -1}), f"{MARGIN} is negative"),
        (entry(op_to_op=700), "no op_to_op_duration_relative_margin"),
        (entry()[:-1] + ', "_tenspeed": {"version": 1}}', "missing required field `arch`"),
        (entry()[:-1] + ', "_tenspeed": {"version": 2}}', "Upgrade tenspeed"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_file_is_named_with_its_field(cli, content, words):
    if content is not None:
        Path("t.json").write_text(content)
    made.write("t.csv", eager(op("Mm")))
    error = cli("check", "t.csv", "--targets", "t.json", code=2).err
    assert "t.json" in error
    assert words in error


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_resaved_file_reads_the_same(cli, encoding):
    made.write("t.csv", eager(*ops_of(HEAD, LAYER * 2, TAIL)))
    cli("baseline", "t.csv", "-o", "t.json")
    text = json.dumps(json.loads(Path("t.json").read_text()), sort_keys=True, indent="\t")
    Path("t.json").write_text(text, encoding, newline="\r\n")
    assert "Passed: 17 figures" in cli("check", "t.csv", "--targets", "t.json").out


WORDS = st.sampled_from(["decoder-mid", "model", "Mm_0", "kernel_duration", MARGIN, "_tenspeed"])
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(document=JSON, value=JSON)
def test_any_json_is_judged_or_refused(tmp_path_factory, document, value):
    path, trace = tmp_path_factory.mktemp("any") / "t.json", made.load(eager(op("Mm", 100)))
    for text in (
        json.dumps(document),
        entry(kernel_duration=value).replace("decoder-mid", "model"),
    ):
        path.write_text(text)
        try:
            assert tenspeed.check(trace, path).verdicts
        except tenspeed.TenspeedError as error:
            assert "t.json" in str(error)
