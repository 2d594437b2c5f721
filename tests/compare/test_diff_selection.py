"""`diff` with `report`'s flags for scope, filters and groups."""

import json
from pathlib import Path

import pytest

import made
from made import eager, matmul, op, script, signpost
from made_plan import MadePlan


def side(name, inner=1, matmul_ns=900_000, norm_ns=50_000, more=()):
    config = {"program_config": f"Config(in0_block_w={inner})"}
    ops = [signpost("attn_start"), op("LayerNorm", norm_ns), op("Softmax", 70_000), *more]
    ops += [signpost("attn_end"), signpost("mlp_start")]
    ops += [matmul(512, 1024, 2048, matmul_ns, attributes=config), signpost("mlp_end")]
    return made.write(name, eager(*ops))


@pytest.fixture
def diff(as_json):
    sides = side("a.csv"), side("b.csv", 4, 300_000, 100_000, [op("Tilize", 40_000)])
    return lambda *words: as_json("diff", *sides, *words)


@pytest.mark.parametrize(
    ("words", "verdict", "before_ns", "after_ns"),
    [
        ([], "faster", 1_020_000, 510_000),
        (["--region", "attn"], "slower", 120_000, 210_000),
        (["--filter", "region=attn"], "slower", 120_000, 210_000),
        (["--filter", "softmax"], "same", 70_000, 70_000),
        (["--filter", "attr:in0_block_w=1"], "faster", 900_000, 300_000),
        (["--filter", "attr:in0_block_w>1"], "faster", 900_000, 300_000),
        (["--filter", "tilize"], "slower", 0, 40_000),
        (["--finding", "1"], "faster", 900_000, 300_000),
    ],
)
def test_every_figure_is_of_what_was_chosen(cli, diff, words, verdict, before_ns, after_ns):
    found = diff(*words)
    assert (found["verdict"], found["before_ns"], found["after_ns"]) == (
        verdict,
        before_ns,
        after_ns,
    )
    assert sum(one["delta_ns"] for one in found["changes"]) == after_ns - before_ns
    cli("diff", "a.csv", "b.csv", *words, "--group-by", "op,cores", "--markdown", "out.md")


def sums(groups, key):
    return [(one[key], one["before_ns"], one["after_ns"]) for one in groups]


def test_sums_by_region(cli, diff):
    groups = diff("--group-by", "region")["groups"]
    assert sums(groups, "region") == [("mlp", 900_000, 300_000), ("attn", 120_000, 210_000)]
    assert [one["changed_ns"] for one in groups] == [-600_000, 90_000]
    assert (
        "attn 120.0 µs 210.0 µs +90.0 µs" in cli("diff", "a.csv", "b.csv", "--group-by=region").said
    )


def test_a_changed_setting_moves_time_between_groups(diff):
    groups = diff("--group-by", "attr:in0_block_w", "--filter", "matmul")["groups"]
    assert sums(groups, "attr:in0_block_w") == [(1, 900_000, 0), (4, 0, 300_000)]


def test_every_key_adds_up(diff, report):
    for key in {*report("a.csv")["ops"][0]} - {"reads"}:
        assert sum(one["delta_ns"] for one in diff("--group-by", key)["groups"]) == -510_000, key


def test_a_pass_or_everything(as_json):
    a, b = (eager(*script("habcdt habcdt")) for _ in range(2))
    sizes = [as_json("diff", a, b, *words)["ops"]["paired"] for words in ([], ["--all"])]
    assert sizes == [6, 12]
    assert "pass 1 of 2" in as_json("diff", a, b, "--pass", 1)["before"]["scope"]["text"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--filter", "conv"], "no op in scope matches conv"),
        (["--group-by", "attr:nothing"], "After attr: it has program_config, in0_block_w"),
        (["--group-by", "nothing"], "have no 'nothing'"),
        (["--region", "nothing"], "no region is called 'nothing'"),
    ],
)
def test_a_question_with_no_answer_is_no_verdict(cli, diff, words, said):
    assert said in cli("diff", "a.csv", "b.csv", *words, code=2).said


def test_plans_count_ops_by_line_wherever_it_moved(cli):
    for name, down in (("a", 0), ("b", 5)):
        plan = MadePlan()
        y = plan.matmul(plan.write(32, 64), plan.write(64, 64), at=10 + down)
        for _ in range(1 + bool(down)):
            y = plan.unary(y, at=11 + down)
        plan.save(Path(f"{name}.jsonl"))

    def diff(*words):
        return json.loads(cli("diff", "a.jsonl", "b.jsonl", *words, "--json").out)

    assert diff("--group-by", "source")["groups"] == [
        {"source": "model.py:16", "before_ops": 1, "after_ops": 2, "delta_ops": 1},
        {"source": "model.py:15", "before_ops": 1, "after_ops": 1, "delta_ops": 0},
    ]
    assert (diff()["verdict"], diff("--filter", "matmul")["verdict"]) == ("changed", "same")
    assert "model.py:16 1 2 +1" in cli("diff", "a.jsonl", "b.jsonl", "--group-by", "source").said


def test_a_filter_does_not_hide_what_changed_elsewhere(diff):
    said = "leaves out 2 other ops that changed beyond noise, by +90.0 µs"
    assert said in " ".join(diff("--finding", "1")["warnings"])
    assert "leaves out" not in " ".join(diff()["warnings"])


def layered(layers, ns=50_000):
    layer = [op("Norm", ns), *(op(f"Step{n}", 9000 * n) for n in range(1, 9))]
    return [op("Embeddings", 4000), *layer * layers, op("ArgMax", 7000)]


def test_passes_are_not_named_as_layers(cli, as_json):
    a, b = (made.write(f"{ns}.csv", eager(*layered(3, ns) * 2)) for ns in (50_000, 90_000))
    (change,) = as_json("diff", a, b, "--all")["changes"]
    assert (change["calls"], change["delta_ns"]) == (6, 240_000)
    said = cli("diff", a, b, "--all").said
    assert "Kernel time of everything" in said
    assert "in layer" not in said


def test_the_mean_layer_is_not_passed_off_as_one_layer(cli):
    a, b = (made.write(f"{layers}.csv", eager(*layered(layers))) for layers in (3, 4))
    assert "Drop the filter on layer" in cli("diff", a, b, "--filter", "layer=1", code=2).said
    assert "mean of all layers" in cli("diff", a, b, "--group-by", "layer").said
