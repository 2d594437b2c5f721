import pytest

import made
import tenspeed
from made import SKEW, Run, eager, matmul, op, replayed, signpost, spell


@pytest.mark.parametrize("model", ["abcdefgh", "aaaaaaaa", "abcABC", "hijklmnopqrstuvwxyz abab"])
def test_no_layers(as_json, model):
    found = as_json("layers", eager(*spell(model)))
    assert (found["layers"], found["ops_per_layer"], [*found["groups"]]) == (0, None, ["model"])


def test_figures_are_over_the_later_layers_of_the_replays(as_json, cli):
    def layer(ns, gap):
        return [op("Mm", ns, gap=gap) | {SKEW: ns // 10}, op("Add", 50), op("Mm", 7)]

    model = [op("H"), *layer(900, 1), *layer(100, 20), *layer(300, 60), op("T")]
    rows = replayed(model, [one | {"times": {0: 5}} for one in model], replays=2)
    found = as_json("layers", rows)
    assert (found["passes"], found["scope"]["text"]) == (3, "passes 2, 3 of 3 (replay)")
    assert {group: [*keys] for group, keys in found["groups"].items()} == {
        "model-head": ["H_0"],
        "decoder-first": ["Mm_0", "Add_0", "Mm_1"],
        "decoder-mid": ["Mm_0", "Add_0", "Mm_1"],
        "model-tail": ["T_0"],
    }
    mid = found["groups"]["decoder-mid"]["Mm_0"]
    for metric, expected in (
        ("kernel_duration", [200, 100, 300]),
        ("op_to_op", [40, 20, 60]),
        ("first_to_last_start", [20, 10, 30]),
    ):
        assert [mid[metric + end] for end in ("", "_min", "_max")] == expected
    assert found["groups"]["model-head"]["H_0"]["op_to_op"] is None
    assert "Mm_0 200 ns 100-300 40 ns 20-60 20 ns 10-30" in cli("layers", "t1.csv").said
    assert "T_0" in cli("layers", "t1.csv", "--group", "model-tail").out
    assert "no group 'mid'" in cli("layers", "t1.csv", "--group", "mid", code=2).err


def test_the_projection_counts_the_first_layer_once(as_json, cli):
    def layer(ns):
        return [matmul(32, 1024, 1024, ns, gap=100), op("Add", 1000, gap=100)]

    rows = replayed([op("H", 500), *layer(50_000), *layer(20_000), op("T", 700, gap=100)])
    found = as_json("layers", rows, "--model-layers", 80, "--end-to-end-ms", 2)
    whole, groups = found["projection"], found["totals"]
    assert whole["kernel_ns"] == 500 + 51_000 + 79 * 21_000 + 700
    assert whole["device_ns"] == whole["kernel_ns"] + 161 * 100
    assert whole["tokens_per_second_per_user"] == pytest.approx(1e9 / whole["device_ns"])
    ends = groups["model-head"]["floor_ns"] + groups["model-tail"]["floor_ns"]
    assert whole["floor_ns"] == pytest.approx(ends + 80 * groups["decoder-mid"]["floor_ns"])
    said = cli("layers", "t1.csv", "--model-layers", 80, "--end-to-end-ms", 2).said
    assert "End to end, as given 2.00 ms 500.0" in said
    assert "The host adds 272.7 µs" in said


def test_each_kind_of_layer_has_its_count(as_json, cli):
    rows = eager(*spell("h abcdxe abcdxe abcdyze abcdyze abcdyze t", 1000))
    found = as_json("layers", rows, "--model-layers", "3,58")
    assert [kind["layers"] for kind in found["kinds"]] == [[1, 2], [3, 4, 5]]
    assert found["totals"]["decoder-mid-2"]["ops"] == 6
    assert found["projection"]["kernel_ns"] == pytest.approx(1000 * (2 + 3 * 6 + 58 * 7))
    shares = as_json("layers", rows, "--model-layers", 50)["kinds"]
    assert [kind["model_layers"] for kind in shares] == [20, 30]
    assert "2 kinds" in cli("layers", "t1.csv", "--model-layers", "1,2,3", code=2).err
    cli("layers", "t1.csv", "--model-layers", "many", code=2)


def test_cold_gaps_give_no_device_time(as_json):
    rows = eager(*(one | {"wait": 10**9} for one in spell("habcdefgab")))
    assert as_json("layers", rows)["projection"]["device_ns"] is None


def test_num_layers_is_checked_and_settles_a_doubt(as_json, cli):
    assert as_json("layers", eager(*spell("h ab ab t")), "--num-layers", 2)["layers"] == 2
    assert "has 2 layers of 2 ops" in cli("layers", "t1.csv", "--num-layers", 3, code=2).err
    bare = eager(*spell("abc abc abc"))
    assert "--num-layers" in as_json("layers", bare)["warnings"][0]
    found = as_json("layers", bare, "--num-layers", 3)
    assert (found["passes"], found["layers"]) == (1, 3)


def test_prefill_and_decode_in_one_run(as_json):
    run = Run().eager(signpost("prefill"), *spell("p xyz xyz xyz q"), signpost("decode"))
    run.replay(run.capture(*spell("h ab ab t")))
    run.eager(*spell("u"))
    flags = ("--start-signpost", "prefill", "--end-signpost", "decode")
    assert as_json("layers", run.rows, *flags)["ops_per_layer"] == 3
    assert as_json("layers", run.rows)["ops_per_layer"] == 2


@pytest.mark.parametrize(
    ("like", "matmul_ns", "gather_ns", "fused_ns"),
    [(None, 40, 30, 40), ("tt-metal", 400, 30, 30), ("galaxy", 300, 30, 30)],
)
def test_figures_like_tt_metals(like, matmul_ns, gather_ns, fused_ns):
    def model(scale):
        names = ["H", *["Matmul", "AllGatherAsync", "Matmul_RS"] * 2]
        return [op(name, {0: 20 * scale, 1: 40 * scale}) for name in names]

    found = tenspeed.layers(made.load(replayed(model(1), model(10))), like=like)
    mid = found.figures.filter(group="decoder-mid")["kernel_duration"]
    assert mid.to_list() == [matmul_ns, gather_ns, fused_ns]


def test_tt_metals_window_slides_by_name():
    trace = made.load(eager(*spell("hC abc abc t")))
    assert tenspeed.layers(trace).head_ops == 2
    assert tenspeed.layers(trace, like="tt-metal").head_ops == 1


def test_the_report_filters_by_layer(report):
    rows = eager(*spell("h" + "ab" * 11 + "t"))
    assert [one["id"] for one in report(rows, "--filter", "layer=1")["ops"]] == [3, 4]


def test_dense_layers_and_layers_that_loop_over_experts(as_json):
    attention = [*spell("abc"), op("SDPAOperation"), *spell("de")]
    dense, mixture = attention + spell("fgz"), attention + spell("r" + "wxyv" * 8 + "z")
    found = as_json("layers", eager(*spell("h"), *dense * 3, *mixture * 2, *spell("t")))
    assert [kind["layers"] for kind in found["kinds"]] == [[1, 2, 3], [4, 5]]
    alone = eager(*spell("h"), *mixture, *spell("t"))
    assert "has attention" in as_json("layers", alone)["warnings"][0]
    assert as_json("layers", alone, "--num-layers", 1)["layers"] == 0


def test_a_second_stack_is_pointed_out(as_json):
    rows = eager(*spell("x" + "abcdefgh" * 4 + "y" + "ijklmnop" * 3 + "z"))
    assert "The tail has 3 layers" in as_json("layers", rows)["warnings"][0]
