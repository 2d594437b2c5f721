"""`tenspeed plan` on real ttnn. A launch takes seconds, so tests share the workloads' plans."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from conftest import ROOT
from tenspeed.measure import mock
from tenspeed.ops.names import lasting_name
from tenspeed.ops.planned import _POSITIONS
from tenspeed.trace.plan_file import open_plan

WORKLOADS = Path(__file__).with_name("workloads")
OPEN = "import ttnn\nfrom on_mock import *\ndevice = ttnn.open_mesh_device()\n"


@pytest.fixture(scope="module")
def launch(rig_env, tmp_path_factory):
    def run(*words, script=None, code=0):
        folder = tmp_path_factory.mktemp("plan") / "my models"
        shutil.copytree(WORKLOADS, folder, ignore=shutil.ignore_patterns("__pycache__"))
        if script:
            (folder / "model.py").write_text(script)
        before, home = {*folder.iterdir()}, folder.with_name("home")
        home.mkdir()
        env = rig_env | {"HOME": str(home), "TMPDIR": str(home), "TT_METAL_CACHE": str(home / "c")}
        del env["TT_METAL_HOME"]
        argv = [sys.executable, "-m", "tenspeed", "plan", "-o", "my plans", *map(str, words)]
        done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        [path] = folder.glob("my plans/*.jsonl")
        new = sorted(one.name for one in {*folder.iterdir(), *home.iterdir()} - before)
        said = " ".join(f"{done.stdout} {done.stderr}".split())
        return SimpleNamespace(plan=open_plan(path), said=said, folder=folder, new=new, path=path)

    return run


@pytest.fixture(scope="module")
def one(launch):
    return launch("--", "pytest", "one_chip.py", code=1)


@pytest.fixture(scope="module")
def eight(launch):
    return launch("--arch", "t3k", "--", "-m", "eight_chips").plan


@pytest.fixture(scope="module")
def memory(launch):
    return launch("--", "memory.py", "seen.json")


def steps_after(plan, title):
    starts = [before for before, _ in plan.signposts] + [None]
    at = [name for _, name in plan.signposts].index(title)
    return plan.steps[starts[at] : starts[at + 1]]


def ops_after(plan, title, name=""):
    ops = (plan.programs[step.program].description for step in steps_after(plan, title))
    return [op for op in ops if not name or op.name in (name, f"{name}DeviceOperation")]


def line_of(plan, thing):
    return plan.places[thing.place].frame.text


def calls_after(plan, title):
    return [plan.places[step.place].call for step in steps_after(plan, title)]


def test_operators_indexing_and_methods_have_their_lines(one):
    steps = steps_after(one.plan, "spellings")
    lines = ['y = x @ x  # <b>&amp; "[red]"', "y = y * 2.0", "y = y[:32]", "y.reshape([64, 32])"]
    assert [line_of(one.plan, step) for step in steps] == lines
    assert [step.makers[0] for step in steps] == [None, 0, 1, 2]


def test_further_dimensions_and_low_tiles_keep_their_bytes(one):
    high, low = (op.inputs[0] for op in ops_after(one.plan, "shapes"))
    assert (high.shape, high.padded_shape) == ((6, 4, 30, 64), (6, 4, 32, 64))
    assert (low.shape, low.padded_shape) == ((1, 1, 8, 64), (1, 1, 16, 64))


@pytest.mark.parametrize(
    ("name", "group", "settings"),
    [
        ("Matmul", "matmul", {"transpose_a": [0, 1, 0], "transpose_b": [0, 0, 1]}),
        ("Matmul", "matmul", {"inner_block": [2, None, None], "prefetched": [0, 0, 0]}),
        ("SparseMatmul", "matmul", {"active_batches": [3], "sparse_a": [0], "sparse_b": [1]}),
        ("MinimalMatmul", "matmul", {"inner_block": [4], "subblock_h": [1], "subblock_w": [2]}),
        ("BinaryNg", "vector", {"adds": [True], "has_scalar": [True]}),
        ("Unary", "vector", {"activation": [None, "GELU"], "could_approximate": [False, True]}),
        ("LayerNorm", "vector", {"is_rms": [True]}),
        ("Transpose", "vector", {"axes": ["TransposeOpDim::WH"]}),
        ("SDPAOperation", "attention", {"window": [96, None, None], "is_causal": [1, 1, 1]}),
        ("SDPAOperation", "attention", {"chunk_start": [None, 128, None], "latent": [0, 0, 1]}),
        ("SDPAOperation", "attention", {"value_width": [None, None, 32]}),
        ("SDPAOperation", "attention", {"k_chunk_size": [64, None, None]}),
        ("SdpaDecode", "attention", {"window": [96, None], "positions": [[5, 70], [5, 70]]}),
        ("SdpaDecode", "attention", {"is_causal": [1, 1], "paged": [0, 0]}),
        ("SdpaDecode", "attention", {"latent": [None, 1], "value_width": [None, 32]}),
        ("Conv2d", "conv", {"kernel": [[3, 5]], "stride": ["{2, 1}"], "padding": ["(1, 1, 2, 2)"]}),
        ("Conv2d", "conv", {"dilation": ["{1, 1}"], "image_hw": [[16, 64]], "groups": [2]}),
        ("Conv2d", "conv", {"image_nhwc": [[1, 16, 64, 32]], "out_channels": [64]}),
        ("Conv2d", "conv", {"act_double_buffer": [True], "weights_double_buffer": [False]}),
        ("Conv2d", "conv", {"act_block_h_tiles": [1], "per_core_h_tiles": [2]}),
        ("Pool2D", "conv", {"kernel": [[3, 3]], "image_hw": [[32, 32]]}),
        ("Conv3d", "conv", {"kernel": [[3, 1, 1]], "out_channels": [64], "groups": [1]}),
        ("Tilize", "vector", {"multicore": [False, True]}),
        ("TilizeWithValPadding", "vector", {"multicore": [False, True]}),
        ("UntilizeWithUnpadding", "vector", {"multicore": [False, True]}),
        ("Pad", "vector", {"multicore": [False, True]}),
        ("Untilize", "vector", {"multicore": [False]}),
    ],
)
def test_settings_are_those_that_the_workload_gave(one, name, group, settings):
    ops = [getattr(op, group) for op in ops_after(one.plan, "settings", name)]
    assert {key: [getattr(op, key) for op in ops] for key in settings} == settings


def test_every_struct_has_the_fields_that_we_count(one, eight):
    """Or its positions are not trusted, and a call's own arguments could hide that."""
    programs = [one.description for one in (*one.plan.programs, *eight.programs)]
    assert {lasting_name(op.name) for op in programs} >= {*filter(str.islower, _POSITIONS)}
    for op in programs:
        _, names = _POSITIONS.get(lasting_name(op.name), (0, {}))
        assert not {f"field_{position}" for position in names} & {*op.attributes}
        assert {*names.values()} <= {*op.attributes}


def test_a_trace_runs_at_each_replay_and_not_at_its_capture(one):
    assert calls_after(one.plan, "replay") == ["ttnn.neg", *["ttnn.relu", "ttnn.exp"] * 2]
    assert [step.replay for step in steps_after(one.plan, "replay")] == [None, 1, 1, 2, 2]


def test_the_workloads_own_graph_capture_works_and_only_what_it_dispatches_counts(one):
    assert calls_after(one.plan, "their_graph") == ["ttnn.relu", "ttnn.neg"]


def test_threads_lose_no_op_and_are_warned_of(one):
    assert Counter(calls_after(one.plan, "threads")) == {"ttnn.relu": 5, "ttnn.neg": 5}
    assert "Several threads" in one.said


def test_a_caught_refusal_is_no_failure_and_a_check_of_values_is_told_apart(one):
    assert calls_after(one.plan, "caught_refusal") == ["ttnn.relu"]
    assert [failure.kind for failure in one.plan.failures] == ["accuracy", *["refusal"] * 3]


def test_out_of_memory_has_the_line_the_reason_and_the_largest_tensors(one):
    text = (WORKLOADS / "one_chip.py").read_text().splitlines()
    line = 1 + text.index("    ttnn.relu(large), small")
    assert one.said.startswith(f"one_chip.py:{line}: ttnn refused this call. Out of Memory")
    assert one.said.index("8192x4096 BFLOAT16") < one.said.index("1024x1024 BFLOAT16")
    assert not any(word in one.said for word in ("backtrace", "TT_FATAL", "TT_THROW", ".so"))
    _, _, dram, clash = one.plan.failures
    assert [b.tensor for b in one.plan.alive(dram.clock, "DRAM")] == ["65536x65536 BFLOAT16"]
    assert "circular buffers" in clash.message
    assert [b.tensor for b in one.plan.alive(clash.clock, "L1")] == ["8192x5120 BFLOAT16"]


def test_nothing_is_left_in_the_folder_the_home_or_a_cache_that_the_workload_names(one):
    assert one.new == ["my plans"]


def test_collectives_have_their_chips_links_and_topology(eight):
    for title, chips, is_ring, count in (("ring", 8, True, 4), ("line", 4, False, 3)):
        found = [op.collective for op in ops_after(eight, title)[1:]]
        assert [(c.chips, c.links, c.is_ring) for c in found] == [(chips, 1, is_ring)] * count
        assert {step.chips for step in steps_after(eight, title)} == {(*range(8),)}


def test_eight_chips_have_the_cores_that_the_kind_of_dispatch_leaves(eight):
    relus = [eight.programs[steps_after(eight, title)[0].program] for title in ("ring", "line")]
    assert [(one.cores, one.available_cores) for one in relus] == [(64, 64), (56, 56)]


def test_submeshes_keep_their_own_chips_and_dataflow(eight):
    first, second, *views = steps_after(eight, "halves")
    assert sorted(first.chips + second.chips) == [*range(8)]
    assert [eight.steps[step.makers[0]] for step in views] == [first, second]


def test_memory_is_what_the_allocator_says(memory):
    seen = json.loads((memory.folder / "seen.json").read_text())
    assert len(seen) == 11
    for title, ((l1, _), (dram, _)) in seen.items():
        step = steps_after(memory.plan, title)[0]
        in_dram = sum(one.bank_bytes for one in memory.plan.alive(step.clock, "DRAM"))
        assert (title, step.l1_bytes, in_dram) == (title, l1, dram)


def test_dataflow_passes_through_views_and_moves(memory):
    steps = [step for step in memory.plan.steps if "abs" not in line_of(memory.plan, step)]
    relu, add, move, in_place, shard, matmul = steps[:6]
    makers = [memory.plan.steps[step.makers[0]] for step in steps[1:6]]
    assert makers == [relu, add, move, in_place, in_place]
    assert [memory.plan.programs[step.program].cores for step in (shard, matmul)] == [8, 64]


def test_a_call_that_repeats_keeps_its_dataflow(memory):
    plan, start = memory.plan, dict(map(reversed, memory.plan.signposts))["pool and concat"] + 1
    steps = steps_after(plan, "pool and concat")[1:]
    flow = [
        (step.program, [maker and at - maker for maker in step.makers])
        for at, step in enumerate(steps, start)
    ]
    each = len(flow) // 5
    assert flow[each : 2 * each] * 3 == flow[2 * each :]
    assert all(step.makers[0] for step in steps)


def test_recording_changes_no_op_and_no_address(memory, rig_env, tmp_path):
    python = shutil.which("python", path=rig_env["PATH"])
    [package] = Path(python).parents[1].glob("lib/*/site-packages/ttnn")
    env = mock.set_up("n150", package, tmp_path) | {"PYTHONDONTWRITEBYTECODE": "1"}
    argv = [python, WORKLOADS / "memory.py", "bare.json", "bare"]
    subprocess.run(argv, env=env, cwd=tmp_path, check=True, capture_output=True)
    bare, plan = json.loads((tmp_path / "bare.json").read_text()), memory.plan
    assert bare.pop("ops") == [plan.programs[s.program].description.name for s in plan.steps]
    assert bare == json.loads((memory.folder / "seen.json").read_text())


@pytest.mark.parametrize(
    ("board", "chips", "cores"),
    [("n300", 2, 64), ("p100", 1, 110), ("p150", 1, 110), ("galaxy", 32, 72)],
)
def test_each_board_opens_by_default_and_a_crash_keeps_its_ops(launch, board, chips, cores):
    script = OPEN + "ttnn.relu(empty(device, 32, 32))\nimport ctypes; ctypes.string_at(0)"
    made = launch("--arch", board, "--", "model.py", script=script, code=1)
    [step] = made.plan.steps
    assert (len(step.chips), made.plan.programs[0].available_cores) == (chips, cores)
    assert "model.py:4: The workload crashed (segmentation fault)" in made.said
    assert made.new == ["my plans"]


def test_too_few_chips_names_the_flag(launch):
    script = "import ttnn\nttnn.open_mesh_device(ttnn.MeshShape(2, 4))"
    said = launch("--", "model.py", script=script, code=1).said
    assert said.startswith("model.py:2: ttnn refused")
    assert "--arch" in said


def test_the_example_plans_and_its_cures_drop_ops(launch):
    example = ROOT / "examples/transformer.py"
    before, after = (launch("--", example, *flag) for flag in ([], ["--fixed"]))
    assert len(after.plan.steps) < len(before.plan.steps)
    # The op that splits heads returns Q, K and V, and attention reads all three.
    split = next(n for n, step in enumerate(before.plan.steps) if len(step.outputs) == 3)
    assert before.plan.steps[split + 1].makers == (split, split, split)
    assert f"tenspeed report '{os.path.relpath(after.path, after.folder)}'" in after.said


def test_a_device_that_is_dropped_unclosed_is_no_crash(launch, tmp_path):
    script = tmp_path / "dropped.py"
    script.write_text(
        "import ttnn\n"
        "def run():\n"
        "    device = ttnn.open_device(device_id=0)\n"
        "    ttnn.relu(ttnn.zeros([32, 64], ttnn.bfloat16, ttnn.TILE_LAYOUT, device))\n"
        "run()\n"
        "run()\n"
    )
    plan = launch("--", script).plan
    assert (len(plan.steps), plan.failure) == (2, None)
