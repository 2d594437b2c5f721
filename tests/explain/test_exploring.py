"""Keys, filters, regions, findings and twins, on made-up traces."""

import json
from pathlib import Path

import pytest

import made
import tenspeed
from made import eager, matmul, op, script, tensor
from made_plan import MadePlan


def blocked(inner, ns, m=512, **more):
    config = f"Matmul1D(grid=(x=8;y=8);in0_block_w={inner};per_core_M=2;note=none)"
    return matmul(m, 1024, 2048, ns, attributes={"program_config": config}, **more)


OPS = [
    blocked(1, 900_000),
    blocked(4, 300_000),
    blocked(64, 250_000, CORE_COUNT=8),
    blocked(4, 20_000, m=32),
    op("Softmax<1>", 1100, CORE_COUNT=80, inputs=[tensor(32, 64)], outputs=[tensor(32, 64)]),
]


@pytest.fixture
def trace(cli):
    return made.write("t.csv", eager(*OPS))


def times(found):
    return [one["kernel_ns"] for one in found]


@pytest.mark.parametrize("key", ["attr:in0_block_w", "attr:program_config.in0_block_w"])
def test_time_by_a_setting_at_any_depth(report, trace, key):
    groups = report(trace, "--group-by", key)["groups"]
    assert [(one[key], one["kernel_ns"]) for one in groups] == [
        (1, 900_000), (4, 320_000), (64, 250_000), (None, 1100),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        (["kernel_ns>0.3ms"], [900_000]),
        (["time >= 300us"], [900_000, 300_000]),
        (["time>20µs", "time<300000"], [250_000]),
        (["time=1.1us"], [1100]),
        (["cores=8"], [250_000]),
        (["cores=8", "cores=80"], [250_000, 1100]),
        (["cores=8*"], [250_000, 1100]),
        (["attr:in0_block_w=4"], [300_000, 20_000]),
        (["attr:in0_block_w<4"], [900_000]),
        (["attr:in0_block_w!=4"], [900_000, 250_000, 1100]),
        (["op!=matmul"], [1100]),
        (["op != matmul"], [1100]),
        (["cores == 8"], [250_000]),
        (["beats_floor=0", "id=6"], [1100]),
        (["softmax<1>"], [1100]),
        (["dram_bytes<5MB", "matmul"], [20_000]),
        (["inputs=32x64"], [1100]),
        (["beats_floor=false", "id=6"], [1100]),
        (["floor_percent>1000%"], []),
    ],
)
def test_filters(report, trace, filters, kept):
    found = report(trace, *(f"--filter={one}" for one in filters))
    assert times(found["ops"]) == kept
    assert found["totals"]["ops"] == len(OPS)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--filter", "time>10kg"], "which may end in ns, us, ms, s"),
        (["--filter", "cores>3us"], "which may end in k, M"),
        (["--filter", "time>"], "give a number"),
        (["--filter", "cores!=8,16"], "give a number"),
        (["--filter", "cores=>8"], "give a number"),
        (["--filter", "category>3"], "category is no number"),
        (["--filter", "coers>3"], "Did you mean cores?"),
        (["--group-by", "in0_block_w"], "Did you mean attr:in0_block_w?"),
        (["--group-by", "attr:(["], "After attr: it has program_config, grid, x, y, in0_block_w"),
        (["--sort", "attr:nothing"], "have no 'attr:nothing'"),
        (["--sort", "nothing", "--json"], "have no 'nothing'"),
        (["--finding", "99"], "there is no finding 99"),
        (["--finding", "0"], "there is no finding 0"),
        (["--region", "mlp"], "no region is called 'mlp'. It has none"),
        (["--region", "mlp", "--all"], "--all takes every op"),
        (["--region", "mlp", "--end-signpost", "x"], "has signposts of its own"),
    ],
)
def test_a_wrong_question_gets_the_right_words(cli, trace, words, said):
    assert said in cli("report", trace, *words, code=2).said


def test_an_unknown_key_lists_only_what_the_trace_has(cli, trace):
    said = cli("report", trace, "--group-by", "x", code=2).said
    assert " cores," in said
    assert "l1_bytes" not in said


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("attr:in0_block_w", [250_000, 300_000, 20_000, 900_000, 1100]),
        ("cores", [1100, 900_000, 300_000, 20_000, 250_000]),
        ("id", [900_000, 300_000, 250_000, 20_000, 1100]),
    ],
)
def test_sorting_by_any_key(report, trace, order, expected):
    brief = report(trace, "--sort", order, "--ops", "--brief")
    assert times(brief["ops"]) == times(brief["distinct_ops"]) == expected


def test_a_key_that_was_asked_for_is_in_the_table(cli, trace):
    lines = cli("report", trace, "--ops", "--sort", "attr:in0_block_w").out.splitlines()
    title = next(n for n, line in enumerate(lines) if "in0_block_w" in line)
    assert " 64 " in lines[title + 1]


def planned():
    plan = MadePlan()
    plan.unary(plan.matmul(plan.write(64, 128), plan.write(128, 256), memory="L1"), at=2)
    return plan.save(Path("p.jsonl"))


@pytest.mark.parametrize("is_plan", [False, True])
def test_every_single_field_of_the_json_is_a_key(cli, report, trace, is_plan):
    trace = planned() if is_plan else trace
    whole = report(trace)
    for key, value in whole["ops"][0].items():
        if key != "reads":
            words = "--group-by", key, "--sort", key, "--filter", f"{key}!=nothing*like it"
            groups = report(trace, *words)["groups"]
            assert sum(one["count"] for one in groups) == len(whole["ops"]), key
            if isinstance(value, int | float | str):
                named = f"each_{key}" if key in ("kernel_ns", "estimate_ns") else key
                assert value in [one[named] for one in groups], key
            cli("report", trace, *words, "--ops")


def test_a_finding_has_one_number_everywhere(cli, report, trace):
    findings = report(trace)["findings"]
    assert [one["number"] for one in findings] == [*range(1, len(findings) + 1)]
    second = report(trace, "--finding", 2)
    assert second["findings"] == [findings[1]]
    assert [one["id"] for one in second["ops"]] == findings[1]["op_ids"]
    shown = cli("report", trace, "--finding", 2).out
    assert "The tables hold only finding 2" in shown
    assert "\n 2. " in shown


@pytest.mark.parametrize(
    ("region", "names"),
    [("mlp", "ef"), ("MLP", "ef"), ("mlp#1", "bc"), ("net / mlp", "ef"), ("net", "abcdef")],
)
def test_a_region_is_a_scope(report, region, names):
    rows = eager(
        *script("[net] a [mlp_start] b c [mlp_end] d [mlp_start] e f [mlp_end] [net_end] g")
    )
    found = report(rows, "--region", region)
    assert "".join(one["name"] for one in found["ops"]) == names
    assert found["totals"]["ops"] == len(names)


def test_a_region_that_was_cut_short_gives_way_to_a_whole_one(cli):
    trace = made.write("t.csv", eager(*script("[mlp_start] a b [mlp_end] [mlp_start] a")))
    assert "region 'mlp', number 1 of 2" in cli("report", trace, "--region", "mlp").said
    assert "Use 'mlp' (2 times)" in cli("report", trace, "--region", "mlp#3", code=2).said


def test_twins_are_the_most_alike_first(cli, trace):
    twins = json.loads(cli("op", trace, 2, "--json").out)["twins"]
    assert [(one["id"], one["kernel_ns"]) for one in twins] == [
        (3, 300_000), (4, 250_000), (5, 20_000),
    ]  # fmt: skip
    where = "program_config.in0_block_w"
    assert twins[0]["differences"] == [
        {"what": "configuration", "where": where, "before": "1", "after": "4"}
    ]
    assert f"ID 3 takes 300.0 µs (-66.7%): {where} 1 -> 4" in cli("op", trace, 2).out
    assert json.loads(cli("op", trace, 6, "--json").out)["twins"] == []


def test_in_python_ops_have_tensors_and_settings_and_stay_flat(trace):
    report = tenspeed.report(tenspeed.load(trace), filters="matmul")
    assert report.ops["outputs"][0].startswith("512x2048 BFLOAT16 TILE")
    assert "in0_block_w=1;" in report.ops["attributes"][0]
    assert report.column("attr:in0_block_w").to_list() == [1, 4, 64, 4]
    assert "reads" in report.ops.write_csv()


@pytest.mark.parametrize(
    ("test", "kept"),
    [
        ("attr:eps=1e-12", [1000]),
        ("attr:eps=1e-5", [2000]),
        ("attr:eps>1e-10", [2000]),
        ("attr:eps<1e-10", [1000, 3000]),
        ("attr:fused=false", [1000, 2000]),
        ("attr:fused!=1", [1000, 2000]),
    ],
)
def test_a_setting_matches_however_it_was_printed(report, test, kept):
    settings = [("1e-12", "0"), ("9.99999975e-06", "false"), ("0", "True")]
    ops = [
        op(f"Norm{n}", 1000 * n, attributes={"eps": eps, "fused": fused})
        for n, (eps, fused) in enumerate(settings, 1)
    ]
    assert times(report(eager(*ops), "--filter", test)["ops"]) == kept


def test_lines_sort_by_number_and_a_plans_time_is_its_estimate(report):
    plan = MadePlan()
    y = plan.matmul(plan.write(32, 64), plan.write(64, 64), at=100)
    plan.unary(y, at=20)
    plan.save(Path("p.jsonl"))
    found = report("p.jsonl", "--group-by", "source,time", "--sort", "source")
    assert [(one["source"], one["each_estimate_ns"]) for one in found["groups"]] == [
        ("model.py:20", found["ops"][1]["estimate_ns"]),
        ("model.py:100", found["ops"][0]["estimate_ns"]),
    ]


@pytest.mark.parametrize("key", ["layer", "chip", "time", "inputs", "attr:in0_block_w"])
def test_no_op_to_group_or_sort(cli, trace, key):
    words = "--filter", "conv", "--group-by", key, "--sort", key
    assert "No op in scope matches conv" in cli("report", trace, *words).said
    assert json.loads(cli("report", trace, *words, "--json", "--brief").out)["groups"] == []


def test_flops_with_a_percent_sign_is_the_percentage_as_in_sort(cli, report, trace):
    def kept(test):
        return times(report(trace, "--filter", test)["ops"])

    # 2 x 512 x 1024 x 2048 FLOP in 250 µs, on 8 cores of 2,048 FLOP per ns each, is 52%.
    assert kept("flops>50%") == kept("flops_percent>50") == [250_000]
    assert kept("flops>2G") == [900_000, 300_000, 250_000]
    assert kept("dram>50%") == kept("dram_percent>50") != []
    assert "write flops>50%" in cli("report", trace, "--filter", "flops>50", code=2).err


@pytest.mark.parametrize(("cores", "warns"), [(8, False), (2, True)])
def test_a_flop_rate_over_the_peak_of_its_cores_is_warned_of(cli, cores, warns):
    path = made.write("t.csv", eager(blocked(4, 250_000, CORE_COUNT=cores)))
    assert ("1 op over 100% of the peak, up to 209.7%" in cli("report", path).said) == warns
    assert ("FLOP rate is over the peak" in cli("op", path, 2).said) == warns


def test_a_pass_without_layers_has_those_inside_its_regions(report):
    path = made.write("t.csv", eager(*script("ABCDEFGHIJKLMNOPQRSTUV [x_start]"), *script(
        "abcdefgh abcdefgh [x_end] ijklmnopqrstuvwxyz ijk 0123456789 WXYZ +-*/=<>()!?"
    )))  # fmt: skip
    groups = report(path, "--all", "--group-by", "layer")["groups"]
    assert {one["layer"]: one["count"] for one in groups} == {None: 68, "layer 1": 8, "layer 2": 8}
