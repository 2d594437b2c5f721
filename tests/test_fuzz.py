"""Whatever a file holds, a command answers, or exits 2 with one error that names the file."""

import copy
import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import made
from made import eager, matmul, op, tensor
from made_plan import MadePlan
from tenspeed.cli import main
from tenspeed.explain.fields import every_key, sorts

pytestmark = pytest.mark.usefixtures("cli")


def some(examples):
    return settings(max_examples=examples, suppress_health_check=list(HealthCheck))


def survives(command, *names):
    """The outcome. `names` are the files of which an error may speak."""
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    if result.exit_code == 2:
        assert len(re.findall("^Error: ", result.stderr, re.MULTILINE)) == 1, result.stderr
        assert any(name in result.stderr for name in names), result.stderr
    elif "--json" in command:
        json.loads(result.stdout, parse_constant=pytest.fail)
    else:
        assert not re.search(r"\b(?:nan|inf) ?(?:%|x\b|[nµm]?s\b)", result.stdout), result.stdout
    return result


def one_of(text, *more):
    return st.sampled_from([*text.split(), *more])


NAMES = one_of(
    "Matmul SparseMatmul AllGatherMatmul MatmulReduceScatter Conv2d Halo Pool2D GridSample SDPA "
    "JointSDPA RingJointSDPA SdpaDecode PagedSdpaDecode AllGather ReduceScatter AllReduce AllToAll "
    "Unary BinaryNg Where RotaryEmbedding LayerNorm Softmax Reduce TopK Slice SliceWrite Concat "
    "UntilizeWithUnpadding FillPad Tilize Typecast Transpose Permute Reshape Reshard Embeddings "
    "InterleavedToSharded ShardedToInterleaved PagedFusedUpdateCache UpdateCache Mystery"
)
COUNTS = one_of("0 1 -1 2 3 32 -32 4096 999999999999999999 1.5 ² ٣ std::nullopt", "")
FLAGS = one_of("true false")


def lists(size):
    return st.lists(COUNTS, min_size=size, max_size=size).map(lambda v: f"({'; '.join(v)})")


SETTINGS = {
    **dict.fromkeys(
        re.findall(
            r"\w+",
            "act_block_h_ntiles chunk_start_idx dim groups head_dim_v logical_n nnz num_links "
            "output_channels per_core_out_matrix_height ring_size sliding_window_size "
            "q_chunk_size k_chunk_size scalar",
        ),
        COUNTS,
    ),
    **dict.fromkeys(
        re.findall(
            r"\w+",
            "is_causal is_input_a_sparse is_input_b_sparse paged_attention use_mla transpose_a "
            "transpose_b use_multicore enable_act_double_buffer enable_split_reader",
        ),
        FLAGS,
    ),
    **dict.fromkeys(["window_hw", "input_hw", "stride_hw", "cur_pos"], lists(2)),
    "input_tensor_shape": lists(4),
    "program_config": st.tuples(one_of("DRAMSharded MultiCast1D"), *[COUNTS] * 4).map(
        "Matmul{0[0]}(in0_block_w={0[1]};out_subblock_h={0[2]};out_subblock_w={0[3]};"
        "per_core_M={0[4]})".format
    ),
    **dict.fromkeys(
        ["op_chain", "binary_op_type", "topology", "config"], st.text("()[]{};=:' a1", max_size=12)
    ),
}
SIZES = st.sampled_from([1, 1, 1, 0, 2, 32, 32, 33, 1024, 8192, 10**12 - 32])
TENSORS = st.builds(
    lambda shape, dtype, memory, odd: tensor(*shape, dtype=dtype, memory=memory) | odd,
    st.lists(SIZES, min_size=2, max_size=4),
    one_of("BFLOAT16 BFLOAT16 BFLOAT8_B FLOAT32 UINT32 NEW"),
    one_of("DRAM_INTERLEAVED L1_INTERLEAVED L1_HEIGHT_SHARDED"),
    st.just({})
    | st.dictionaries(
        st.sampled_from([*tensor(1)]), one_of("0[5] 5[0] -1 x ROW_MAJOR", ""), max_size=1
    ),
)
TIMES = st.sampled_from([0, 1, 5000, 900_000, 50_000_000])
OPS = st.builds(
    op,
    NAMES,
    TIMES | st.fixed_dictionaries({0: TIMES, 1: TIMES}),
    gap=TIMES,
    inputs=st.lists(TENSORS, max_size=8) | TENSORS.map(lambda one: [one] * 3),
    outputs=st.lists(TENSORS, min_size=1, max_size=2) | st.just([]),
    attributes=st.fixed_dictionaries({}, optional=SETTINGS),
    CORE_COUNT=one_of("64 1 8 0 -1 999999999999999999", ""),
    MATH_FIDELITY=one_of("HiFi4 HiFi2 LoFi", ""),
)
READERS = (
    "report t.csv --ops --html t.html --perfetto t.pftrace --csv out.csv",
    "report t.csv --all --json --context-length 128 --active-experts 2",
    "op t.csv 2",
    "layers t.csv --model-layers 8",
    "diff good.csv t.csv",
    "diff t.csv t.csv --json",
    "baseline t.csv -o t.json",
    "check t.csv --targets good.json --junit t.xml",
    "classic t.csv",
)
LAYER = [matmul(32, 2048, 2048, {0: 90_000, 1: 70_000}), op("LayerNorm"), op("AllGather")]
GOOD = made.replayed(LAYER * 3, [made.host("add (torch)", 900), *LAYER * 3, made.signpost("start")])


@pytest.fixture
def good(cli):
    cli("baseline", made.write("good.csv", GOOD), "-o", "good.json")


@some(12)
@given(ops=st.lists(OPS, min_size=3, max_size=6), command=st.sampled_from(READERS))
def test_any_shapes_and_attributes(good, ops, command):
    made.write("t.csv", eager(*ops * 2))
    survives(command, "t.csv")


NAMED = st.sampled_from([*SETTINGS, "in0_block_w", "new_name_"])
PRINTED = st.recursive(
    COUNTS | FLAGS | one_of("nan 1e9 0x20 Mask::CAUSAL <variant> ( } ' =", "9" * 400, "A(b=" * 200),
    lambda inner: (
        st.lists(inner, max_size=4).map(lambda items: f"{{{'; '.join(items)}}}")
        | st.dictionaries(NAMED, inner, max_size=4).map(
            lambda fields: f"Config({';'.join(map('='.join, fields.items()))})"
        )
    ),
    max_leaves=5,
)
CUT = st.builds(lambda text, end: text[:end], PRINTED, st.none() | st.integers(0, 40))
PRINTED_OPS = st.builds(
    op,
    one_of("Matmul SparseMatmul Conv2d Conv3d Pool2D SDPA SdpaDecode AllGather Unary"),
    one_of("90000 90000000").map(int),
    inputs=st.just([tensor(1024, 1024)] * 3),
    outputs=st.just([tensor(1024, 1024)]),
    attributes=st.dictionaries(NAMED, CUT, min_size=2, max_size=8),
)


@some(4)
@given(ops=st.lists(PRINTED_OPS, min_size=10, max_size=10), name=NAMED)
def test_any_printed_values_give_possible_figures_or_none(good, ops, name):
    made.write("t.csv", eager(*ops))
    found = json.loads(survives("report t.csv --all --json", "t.csv").stdout)
    for one in found["ops"]:
        assert 0 <= (one["useful_flops_percent"] or 0) <= (one["flops_percent"] or 0) <= 101
    survives(f"report t.csv --group-by attr:{name} --json --brief", "t.csv")
    survives(f"diff good.csv t.csv --filter attr:{name}!=1", "t.csv")
    survives("op t.csv 2", "t.csv")


ODD = one_of(
    "0 -1 1 0.5 1e-320 1e30 1e308 1e400 nan -inf 9223372036854775807 -9223372036854775808 "
    "4611686018427387904 ² ٣ \" ' = , ; * unknown signpost start stop python_fallback blackhole "
    "0001-01-01T00:00:00+23:00 9999-12-31T23:59:59-23:00 1970-01-01",
    *("", " ", "\0", "\n", "\r", "9" * 5000, "x" * 300),
)


@st.composite
def damaged(draw, text, separator=","):
    """A table with odd cells or whole odd columns, and lines lost, doubled, moved or cut."""
    rows = [line.split(separator) for line in text.splitlines()]
    for _ in range(draw(st.integers(1, 5))):
        at, kind = draw(st.integers(0, len(rows) - 1)), draw(st.integers(0, 9))
        column, odd = draw(st.integers(0, len(rows[at]) - 1)), draw(ODD)
        if kind < 6:
            for row in rows[at : at + 1 if kind < 3 else None]:
                row[column : column + 1] = [odd]
        elif kind == 6:
            rows = [row[:column] + row[column + 1 :] or [""] for row in rows]
        elif kind == 7:
            rows.insert(draw(st.integers(0, len(rows))), [*rows[at]])
        elif kind == 8:
            rows[at] = [""]
        else:
            rows[at:] = [rows[at][: column + 1]]
    return "\n".join(map(separator.join, rows)).encode() + draw(st.sampled_from([b"\n", b"\xff"]))


@some(12)
@given(content=damaged(made.text(GOOD)), command=st.sampled_from(READERS))
def test_any_ops_csv(good, content, command):
    Path("t.csv").write_bytes(content)
    survives(command, "t.csv")


def goes_through_the_history(name):
    """What the store accepts, every view of it must bear."""
    Path("tenspeed.db").unlink(missing_ok=True)
    result = survives(f"history import {name} --json", name)
    if result.exit_code == 0:
        assert json.loads(result.stdout)["runs"]
        for view in ("changes --all", "site -o site", "export -o e.parquet", "export -o e.csv"):
            survives(f"history {view}", "tenspeed.db")
        shutil.rmtree("nightly", ignore_errors=True)
        survives("history export -o nightly")
    elif result.exit_code == 1:
        assert name in result.stderr


RATE, SPAN = "AVG DEVICE KERNEL SAMPLES/S", "AVG DEVICE KERNEL DURATION [ns]"
REPORTS = (
    "Model, Setting, Batch, Compile Time (sec), Expected Compile Time (sec), Inference Time (sec), "
    "Expected Inference Time (sec)\nbert, large, 8, 10.0, 20.0, 0.05, 0.06\n",
    f"Model, Setting, Batch, {RATE}, {SPAN}, Lower Threshold {SPAN}, Upper Threshold {SPAN}\n"
    "bert, large, 8, 1000.0, 8000000, 7000000.0, 9000000.0\n",
    f"branch: main\nhash: abc\nModel, Setting, Batch, {RATE}, Lower Threshold {RATE}\n"
    "bert, large, 8, 1000.0, 900.0\nvit, base, 1, 50.0, 40.0\n",
)


@some(15)
@given(content=st.one_of(*(damaged(text, ", ") for text in REPORTS)))
def test_any_model_report(content):
    Path(name := "perf_bert_2026_01_01.csv").write_bytes(content)
    shutil.rmtree("out", ignore_errors=True)
    survives(f"merge {name} -o out --benchmark out", name)
    survives(f"merge {name} -o out --json", name)
    goes_through_the_history(name)


PLAIN = "name,value,time,commit,unit,better,testbed,run\n" + "".join(
    f"add,{100 + 50 * (day > 4)},2026-01-0{day},c{day},ns,lower,n150/small,\n"
    for day in range(1, 10)
)


@some(15)
@given(content=damaged(PLAIN))
@example(content=b"name,value\nadd," + b"9" * 130_000 + b"x")
def test_any_plain_csv(content):
    Path("t.csv").write_bytes(content)
    goes_through_the_history("t.csv")


VALUES = ODD | st.sampled_from(
    [
        *(None, True, 0, -1, 2, 10**9, 2**63, 10**400, 1e-320, 1e17, 1e308, float("nan")),
        *("\ud800", "../..", [], {}, [[]], [None], [0], ["\ud800"], {"a": "\ud800"}, {"": {}}),
    ]
)


def places(node):
    for key in [*node] if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@st.composite
def altered(draw, document):
    """A document with a few values changed, removed or renamed."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 2))):
        if spots := [*places(document)]:
            node, key = spots[draw(st.integers(0, len(spots) - 1))]
            kind = draw(st.integers(0, 5))
            if kind > 1:
                node[key] = copy.deepcopy(draw(VALUES))
            elif kind and isinstance(node, dict):
                node[draw(ODD | st.just("\ud800_0"))] = node.pop(key)
            else:
                del node[key]
    return document


SWEEP = made.night(
    {"test_add": [100, 102], "test_exp": [300]},
    ["test_bad"],
    board="n150",
    shape="32,32",
    git_branch="main",
    host="a",
    shard_count=1,
    shard={"index": 1, "count": 1, "plan": "p"},
    failures={"test_bad": "it hung"},
)


@some(15)
@given(document=altered(SWEEP))
@example(document=SWEEP | {"results": [SWEEP["results"][0] | {"successful_runs": 2**63}]})
@example(document=made.night({"test_\ud800": [1]}))
@example(document=made.night({"test_add": [1]}, shard_count=2**63))
def test_any_sweep_result(document):
    Path("t.json").write_text(json.dumps(document))
    shutil.rmtree("out", ignore_errors=True)
    survives("merge t.json -o out", "t.json")
    survives("merge t.json -o out --json", "t.json")
    goes_through_the_history("t.json")


WHEN = "2026-01-01T00:00:00+0000"
STEP = {"step_start_ts": WHEN, "step_end_ts": WHEN, "step_name": "decode", "name": "tokens/s"}
RECORD = {"run_start_ts": WHEN, "run_end_ts": WHEN, "run_type": "demo", "ml_model_name": "llama"}
RECORD |= {"batch_size": 1, "device_info": {"sku": "n150"}, "config_params": {"setting": "a"}}
RECORD |= {"measurements": [STEP | {"iteration": n, "value": 20.0 + n} for n in range(2)]}
EXPORT = {"model": {"Matmul_0": {"kernel_duration": 100.0, "op_to_op": 5.0}}}


@some(20)
@given(document=altered(RECORD) | altered(EXPORT))
def test_any_benchmark_record_or_export(document):
    Path("t.json").write_text(json.dumps(document))
    goes_through_the_history("t.json")


@some(15)
@given(data=st.data())
def test_any_change_to_a_baseline(good, data):
    targets = json.loads(Path("good.json").read_text())
    part = data.draw(st.sampled_from([*targets, "_tenspeed", "_tenspeed"]))
    Path("t.json").write_text(json.dumps(targets | {part: data.draw(altered(targets[part]))}))
    names = "t.json", "good.csv"
    survives("check good.csv --targets t.json --junit t.xml --markdown t.md --export e", *names)
    survives("check good.csv --targets t.json --json", *names)
    survives("baseline good.csv -o t.json --update", *names)


@some(10)
@given(data=st.data())
def test_any_change_to_the_targets_of_a_plan(cli, data):
    plan = MadePlan()
    plan.unary(plan.matmul(plan.write(32, 64), plan.write(64, 64)))
    cli("baseline", plan.save(Path("plan.jsonl")), "-o", "t.json")
    Path("t.json").write_text(
        json.dumps(data.draw(altered(json.loads(Path("t.json").read_text()))))
    )
    survives("check plan.jsonl --targets t.json --junit t.xml", "t.json")
    survives("baseline plan.jsonl -o t.json --update", "t.json")


KEY = st.sampled_from([*every_key(), *sorts(), "attr:", "attr:a..b", "^.*$", "é", ""])
TEST = st.tuples(
    KEY, one_of("= != > <= =>", ""), one_of("1 -1 5% 1e999s 10us ٣ nan * [ \\ true", "", "*a" * 500)
).map("".join)


@some(10)
@given(test=TEST, key=KEY, order=KEY)
def test_any_filter_or_key(good, test, key, order):
    survives(f"report good.csv --ops --filter={test}", "good.csv", "--filter")
    survives(f"report good.csv --group-by={key} --sort={order} --json", "good.csv")


REGISTRY = [made.job("a", "echo {limit}", team="t", env={"A": 1}, report=["*.csv"], limit=5)]


@some(30)
@given(document=altered(REGISTRY), text=st.text("-:&*!<|>[]{}?,#%'\" \na1", max_size=12))
@example(document=[made.job("\ud800", "true")], text="")
@example(document=REGISTRY, text="!!bool maybe")
@example(document=REGISTRY, text="!!timestamp soon")
def test_any_registry(document, text):
    for tail in ("", f"  more: {text}"):
        with Path(made.registry(*document)).open("a") as file:
            file.write(tail)
        survives("suite matrix suite.yaml", "suite.yaml")


TOML = one_of('0 -1 1 0.001 1e9 nan inf true "" "x" "p150" [] [[]] [1,2] {} {a=1} 2026-01-01')
KEYS = one_of(
    "arch top all pass sort group_by filter start_signpost context_length csv db report boards "
    "alerts history report.top report.ops history.since history.changes "
    "boards.n150 boards.n150.ghz boards.n150.cores boards.n150.dram_cores boards.lab.like"
)


@some(25)
@given(table=st.dictionaries(KEYS, TOML, min_size=1, max_size=2), own=st.booleans())
def test_any_settings(good, table, own):
    path = Path("tenspeed.toml" if own else "pyproject.toml")
    lines = (f"{key} = {value}\n" for key, value in table.items())
    path.write_text("[tool.tenspeed]\n" * (not own) + "".join(lines))
    try:
        survives("report good.csv", "")
    finally:
        path.unlink()


def test_a_file_without_data_is_never_taken_in_silence(cli):
    Path("night.json").write_text(json.dumps(made.night({})))
    assert "night.json: there is no test" in cli("merge", "night.json", code=2).said
    Path("run.json").write_text(json.dumps(RECORD | {"measurements": []}))
    assert "has no measurement" in cli("history", "import", "run.json").said
    Path("suite.yaml").write_text("")
    assert "has no jobs" in cli("suite", "matrix", "suite.yaml").said


@pytest.mark.parametrize(
    ("name", "text", "resaved"),
    [
        ("t.json", json.dumps(RECORD), json.dumps(RECORD).encode("utf-16")),
        ("t.csv", PLAIN, PLAIN.replace("-", "/").encode()),
    ],
    ids=["record in UTF-16", "dates with slashes"],
)
def test_a_resaved_result_is_the_same_run(as_json, name, text, resaved):
    Path(name).write_text(text)
    runs = as_json("history", "import", name)["runs"]
    Path(name).write_bytes(resaved)
    assert as_json("history", "import", name)["known"] == runs
