"""`check` of made-up benchmark records against a `model_targets.yaml`."""

import json
import math
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tenspeed import TenspeedError
from tenspeed.formats.model_targets import read_model_targets

RATE, FIRST = ("inference_decode", "tokens/s/user"), ("inference_prefill", "time_to_token")
TOP1 = "inference_decode", "top1_token_accuracy"
TIME = "2026-03-02T03:00:00Z"
CHECK = "check", "--targets", "t.yaml"


def record(*figures, name="complete_run_1.json", **about):
    step = {"step_start_ts": TIME, "step_end_ts": TIME, "iteration": 0}
    fields = {"run_start_ts": TIME, "run_end_ts": TIME, "run_type": "demo", "ml_model_name": "toy"}
    fields |= {"batch_size": 32, "input_sequence_length": 128, "device_info": {"card_type": "n150"}}
    measured = [step | {"step_name": s, "name": n, "value": value} for (s, n), value in figures]
    Path(name).write_text(json.dumps(fields | about | {"measurements": measured}))
    return name


def targets(*entries, **more_skus):
    skus = {sku: {"entries": some} for sku, some in {"wh_n150": entries, **more_skus}.items()}
    document = {"targets": {"toy": {"aliases": ["Example/Toy"], "skus": skus}}}
    Path("t.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False))


def rate(target, **fields):
    return {"perf": {"decode_t/s/u": target}, **fields}


@pytest.fixture
def judged(cli):
    def run(*args, code=0):
        return json.loads(cli(*CHECK, *args, "--json", code=code).out)["verdicts"]

    return run


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("within", []), ("accuracy", []), ("todo", []), ("slow", ["slower"]), ("fast", ["faster"])],
)
def test_the_shared_cases(data, as_json, name, kinds):
    folder = data / "faults/history/model_targets"
    path = folder / f"complete_run_{name}.json"
    sku = json.loads(path.read_text())["device_info"]["sku"]
    flags = "--targets", folder / "model_targets.yaml", "--sku", sku
    result = as_json("check", path, *flags, code=len(kinds))
    assert [one["kind"] for one in result["failures"]] == kinds
    assert bool(result["warnings"]) == (name == "todo")


@pytest.mark.parametrize(
    ("perf", "figure", "kind"),
    [
        *(({"decode_t/s/u": 20}, (RATE, v), k) for v, k in ((17, "ok"), (23, "ok"))),
        ({"decode_t/s/u": 20}, (RATE, 16.99), "slower"),
        ({"decode_t/s/u": 20}, (RATE, 23.01), "faster"),
        ({"decode_t/s/u": 20, "tolerance": 0.5}, (RATE, 10), "ok"),
        ({"decode_t/s/u": 20, "tolerance": 0.5, "decode_t_s_u_tolerance": 0}, (RATE, 19), "slower"),
        ({"decode_t/s/u": 20, "decode_t/s/u_tolerance": 0.3}, (RATE, 14), "ok"),
        ({"prefill_time_to_first_token": 80, "prefill_time_to_token": 5}, (FIRST, 0.092), "ok"),
        ({"prefill_time_to_first_token": 80}, (FIRST, 0.093), "slower"),
        ({"prefill_time_to_token": 0.08}, (FIRST, 0.06), "faster"),
        ({"compile_decode": 10}, (("compile_decode", "time(s)"), 12), "slower"),
        ({"prefill_t/s": 10}, (("inference_decode", "tokens/s"), 10), "unmeasured"),
        *(({"decode_t/s/u": 20}, (RATE, v), "unmeasured") for v in (None, math.nan, math.inf)),
    ],
)
def test_a_figure_is_held_to_its_range(judged, perf, figure, kind):
    targets({"perf": perf})
    [verdict] = judged(record((figure[0], 20), figure), code=int(kind != "ok"))
    assert verdict["kind"] == kind


@pytest.mark.parametrize(
    ("about", "flags", "target"),
    [
        ({}, [], 20.2),
        ({"input_sequence_length": 64, "ml_model_name": "example/TOY"}, [], 20.1),
        ({"batch_size": 1}, [], 20.3),
        ({"batch_size": None, "input_sequence_length": None}, [], 20),
        ({"config_params": {"workload": "Chat"}}, [], 20.4),
        ({"config_params": {"workload": "other"}}, [], None),
        ({}, ["--sku", "T3K"], 20.6),
        ({"batch_size": 1}, ["--sku", "wh_llmbox"], 20.5),
    ],
)
def test_the_most_specific_entry_wins(judged, about, flags, target):
    sized = rate(20.1, batch_size=32), rate(20.2, batch_size=32, seq_len=128)
    others = {"t3k": [rate(20.5, batch_size=1)]}
    others["wh_llmbox_perf"] = [rate(20.6, seq_len=128), rate(20.7, batch_size=32)]
    targets(rate(20), *sized, rate(20.3, seq_len=128), rate(20.4, workload="chat"), **others)
    assert [one["target"] for one in judged(record((RATE, 20), **about), *flags)] == [target]


def test_a_run_is_of_accuracy_or_of_speed_and_an_empty_one_fails(judged):
    targets(rate(20, accuracy={"top1": 90}))
    assert [one["metric"] for one in judged(record((RATE, 1), (TOP1, 88)))] == ["top1"]
    assert [one["metric"] for one in judged(record((RATE, 20)))] == ["decode_t/s/u"]
    assert [one["kind"] for one in judged(record(), code=1)] == ["unmeasured"] * 2


@pytest.mark.parametrize(
    "entry", [rate(9, status="todo"), rate(9, status="Inactive"), rate(9, seq_len=1), {"perf": {}}]
)
def test_no_target_is_a_warning_or_on_request_a_failure(cli, judged, entry):
    targets(entry)
    said = cli(*CHECK, record((RATE, 20))).said
    assert said.startswith("Nothing was judged")
    assert "is not judged" in said
    assert judged(record((RATE, 20)), "--strict-missing", code=1)[0]["kind"] == "missing"


def test_a_folder_goes_to_every_output(cli, as_json, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    targets({"perf": {"decode_t/s/u": 20, "decod_tolerance": 0.9}})
    Path("r/job").mkdir(parents=True)
    assert "there is no complete_run_" in cli(*CHECK, "r", code=2).said
    record((RATE, 20), name="r/complete_run_1.json")
    record((RATE, 10), name="r/job/complete_run_2.json", batch_size=1)
    said = cli(*CHECK, "r", "--junit", "j.xml", "--markdown", "m.md", "--db", "h.db", code=1).said
    assert "::error title=tenspeed check::complete_run_2.json: toy on n150, batch 1" in said
    assert "do nothing: decod_tolerance" in said
    assert ElementTree.parse("j.xml").getroot().attrib == {
        "tests": "2",
        "failures": "1",
        "errors": "0",
    }
    assert "| 10 t/s/u | 20 t/s/u |" in Path("m.md").read_text()
    other = record((RATE, 20), batch_size=2)
    assert as_json("history", "import", other, "--db", "h.db")["runs"] == 3


def test_a_flag_for_the_other_kind_is_refused_but_a_setting_is_not(cli):
    targets(rate(20))
    path = record((RATE, 20))
    for flag in (["--allow-new"], ["--all-runs"], ["--like", "galaxy"], ["--export", "e.json"]):
        assert f"{flag[0]} is for traces" in cli(*CHECK, path, *flag, code=2).said
    assert "--sku is for" in cli("check", path, "--targets", "t.json", "--sku", "x", code=2).said
    Path("tenspeed.toml").write_text("num-layers = 3")
    cli(*CHECK, path)
    assert "Give --sku" in cli(*CHECK, record(device_info=None), code=2).said
    assert "no benchmark record" in cli(*CHECK, "t.yaml", code=2).said


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([{"perf": {"decode_ts": 1}}], "the nearest is decode_t/s"),
        ([{"status": "off"}], "its status is 'off'"),
        ([{"perf": {"tolerance": 1.15}}], "from 0 to 1"),
        ([rate("24,5")], "no number"),
        ([rate(True)], "no number"),
        ([{"perf": None}], "perf"),
        ([rate(1, workload="a"), rate(2, workload="A")], "entry 2 of toy on wh_n150"),
    ],
)
def test_invalid_targets_are_refused(cli, entries, cause):
    targets(*entries)
    assert cause in cli(*CHECK, record((RATE, 20)), code=2).said


BOMBS = {
    "aliases": ["a0: &a0 x", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(40))],
    "merges": ["a0: &a0 {}", *(f"a{n + 1}: &a{n + 1} {{<<: *a{n}, k{n}: 1}}" for n in range(700))],
    "size": ["#" * 2**20, ""],
}


@pytest.mark.parametrize("kind", BOMBS)
def test_a_bomb_or_a_huge_file_is_refused(cli, kind):
    Path("t.yaml").write_text("\n".join(BOMBS[kind]))
    assert "the limit" in cli(*CHECK, record(), code=2).said


_KEYS = st.sampled_from(["batch_size", "status", "perf", "top1", "tolerance", "workload"])
_ANYTHING = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=5,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(_KEYS, _ANYTHING, max_size=3))
def test_any_entry_is_read_or_refused(cli, entry):
    targets(entry)
    try:
        [(_, _, [read])] = read_model_targets(Path("t.yaml")).blocks
    except TenspeedError:
        return
    assert all(0 <= read.tolerance(name) <= 1 for name in read.expected)
