"""The built-in suite: its table, its comparison, and every call on ttnn's mock device.

The mock validates every step of every op, but computes nothing. The golden functions were tried
outside these tests, on the same mock with torch 2.13: in bfloat16 at 32x32, 64x128 and 1024x1024,
and in float32 at 32x32. All 259 accepted the suite's arguments, and gave outputs of the op's
shapes.
"""

import json
import os
import runpy
import struct
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

import tenspeed.inside

SUITE = Path(tenspeed.inside.__file__).with_name("builtin_suite.py")
VARIABLES = {
    "shape": "PERF_SHAPE",
    "dtype": "TTPERF_CUSTOM_DTYPE",
    "layout": "TTPERF_CUSTOM_LAYOUT",
    "memory": "TTPERF_CUSTOM_MEMORY_CONFIG",
}
NO_DEVICE_OP = {"test_complex_tensor", "test_frac_bw", "test_imag", "test_real"}

# The rig's compiler fails, which would end a composite op at its first step. ttnn can run its
# compiler through `ccache`, and this one answers with a kernel that does nothing.
CCACHE = """#!/bin/sh
[ "$3" = --version ] && exec "$2" "$3"
while [ $# -gt 0 ]; do
  case $1 in
    -o) output=$2; cp "$0.elf" "$2";;
    -MF) echo "$output: $0.elf" > "$2";;
  esac
  shift
done
"""

# Notes each test's outcome, the device ops of each of its phases, and what `abs` was given.
WATCHER = """
import collections, json, pathlib, pytest, ttnn

seen = collections.defaultdict(dict)

def watching(phase):
    @pytest.hookimpl(wrapper=True)
    def hook(item):
        ttnn._ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NORMAL)
        try:
            return (yield)
        except BaseException as error:
            seen[item.name]["error"] = str(error).split("backtrace")[0]
            raise
        finally:
            nodes = ttnn._ttnn.graph.end_graph_capture() or []  # None, if it holds nothing
            names = [n["params"]["name"] for n in nodes if n["node_type"] == "function_start"]
            seen[item.name][phase] = [name for name in names if name.endswith("Operation")]
    return hook

pytest_runtest_setup, pytest_runtest_call, pytest_runtest_teardown = map(
    watching, ["setup", "call", "teardown"]
)

given, real_abs = [], ttnn.abs

def watched_abs(x):
    given.append(x)
    about = [list(x.shape), x.dtype.name, x.layout.name, x.memory_config().buffer_type.name]
    seen["test_abs"]["input"] = about
    return real_abs(x)

ttnn.abs = watched_abs

def pytest_runtest_logfinish():
    if given:
        seen["test_abs"]["freed"] = not given.pop().is_allocated()

def pytest_sessionfinish():
    pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


def empty_kernel():
    """The least that ttnn loads: a RISC-V ELF32 of four no-ops, with no relocations."""
    address, start = 0x1000, 52 + 32  # the code follows the file's header and the segment's
    code, symbols = struct.pack("<4I", *[0x13] * 4), bytes(16)
    names = b"\0.text\0.rela.text\0.symtab\0.shstrtab\0"
    sections = [  # name, type, flags, address, offset, size, link, info, alignment, entry size
        (0,) * 10,
        (1, 1, 6, address, start, 16, 0, 0, 4, 0),
        (7, 4, 0x40, 0, start + 16, 0, 3, 1, 4, 12),
        (18, 2, 0, 0, start + 16, 16, 4, 1, 4, 16),
        (26, 3, 0, 0, start + 32, len(names), 0, 0, 1, 0),
    ]
    body = code + symbols + names
    header = (b"\x7fELF\1\1\1", 2, 243, 1, address, 52, start + len(body), 0, 52, 32, 1, 40, 5, 4)
    return (
        struct.pack("<16s2H5I6H", *header)
        + struct.pack("<8I", 1, start, address, address, 16, 16, 5, 4)
        + body
        + b"".join(struct.pack("<10I", *section) for section in sections)
    )


@pytest.fixture
def on_mock(rig_env, tmp_path):
    """Runs the suite, with `extra` appended to it, on the mock device."""

    def run(*ops, extra="", **options):
        (tmp_path / SUITE.name).write_text(SUITE.read_text() + extra)
        (tmp_path / "conftest.py").write_text(WATCHER)
        (tmp_path / "ccache.elf").write_bytes(empty_kernel())
        (tmp_path / "ccache").write_text(CCACHE)
        (tmp_path / "ccache").chmod(0o755)
        env = {name: value for name, value in rig_env.items() if name not in VARIABLES.values()}
        env |= {VARIABLES[name]: value for name, value in options.items()}
        env |= {
            "PATH": f"{tmp_path}{os.pathsep}{env['PATH']}",
            "TT_METAL_CCACHE_KERNEL_SUPPORT": "1",
            "TT_METAL_CACHE": str(tmp_path / "cache"),
        }
        tests = [f"{SUITE.name}::test_{op}" for op in ops] or [SUITE.name]
        command = ["python", "-m", "pytest", "-q", "--tb=line", *tests]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300
        )
        assert done.returncode in (0, 1), done.stdout[-2000:] + done.stderr[-2000:]
        seen = json.loads((tmp_path / "seen.json").read_text())
        assert done.returncode == bool(errors(seen)), done.stdout[-2000:]
        return seen

    return run


@pytest.fixture
def load(monkeypatch):
    """The suite's globals under some options, without ttnn."""

    def run(**options):
        monkeypatch.setitem(sys.modules, "ttnn", MagicMock())
        monkeypatch.setitem(sys.modules, "torch", None)
        for name, variable in VARIABLES.items():
            monkeypatch.delenv(variable, raising=False)
            if name in options:
                monkeypatch.setenv(variable, options[name])
        return runpy.run_path(str(SUITE))

    return run


def errors(seen):
    return {name: test["error"] for name, test in seen.items() if "error" in test}


@pytest.mark.parametrize(
    ("options", "given"),
    [
        ({}, [[1, 1, 32, 32], "BFLOAT16", "TILE", "DRAM"]),
        (
            {"shape": "64x128", "dtype": "float32", "memory": "l1"},
            [[64, 128], "FLOAT32", "TILE", "L1"],
        ),
    ],
)
def test_every_op_runs_and_dispatches_only_in_the_call_phase(on_mock, options, given):
    seen = on_mock(**options)
    assert errors(seen) == {}
    assert len(seen) == 259
    assert list(seen) == sorted(seen)
    assert [name for name, test in seen.items() if not test["call"]] == []
    assert [name for name, test in seen.items() if test["setup"] or test["teardown"]] == []
    assert seen["test_abs"]["call"] == ["UnaryDeviceOperation"]
    assert seen["test_abs"]["input"] == given
    assert seen["test_abs"]["freed"]


def test_in_row_major_only_the_ops_that_ttnn_refuses_fail(on_mock):
    seen = on_mock(shape="2,1,64,128", dtype="float32", layout="row_major", memory="l1")
    assert seen["test_abs"]["input"] == [[2, 1, 64, 128], "FLOAT32", "ROW_MAJOR", "L1"]
    assert len(errors(seen)) == 53  # as the docs say
    assert all(error.startswith("TT_FATAL") for error in errors(seen).values())


def test_a_wrong_call_fails_alone(on_mock):
    extra = (
        'OPS |= row("elu", NARROW, 1.0)\n'  # alpha is a keyword
        'OPS |= row("bitwise_and", WIDE, WIDE, dtype="bfloat16")\n'
    )
    seen = on_mock("bitwise_and", "elu", "abs", extra=extra, dtype="int32")
    assert set(errors(seen)) == {"test_bitwise_and", "test_elu"}
    assert "incompatible function arguments" in seen["test_elu"]["error"]
    assert "BFLOAT16" in seen["test_bitwise_and"]["error"]
    assert seen["test_abs"]["input"][1] == "INT32"


def test_a_wrong_result_fails_and_names_its_output(on_mock):
    extra = (  # The rig has no torch, and its device computes nothing.
        "def expected(name, *_): return [np.zeros(SHAPE), np.full(SHAPE, name == 'mul_bw')]\n"
        "ttnn.to_torch = lambda tensor: np.zeros(tuple(tensor.shape))\n"
        "to_numpy = np.asarray\n"
    )
    assert errors(on_mock("add_bw", "mul_bw", extra=extra)) == {
        "test_mul_bw": "Output 1 of mul_bw is wrong: 1024 of 1024 zeros and ones are wrong."
    }


def test_the_ops_left_out_dispatch_nothing(on_mock):
    extra = (
        'OPS |= row("frac_bw", WIDE) | row("complex_tensor", WIDE, WIDE)\n'
        'OPS |= row("imag real", WIDE, WIDE, kind="complex")\n'
        'globals().update({f"test_{name}": make_test(name) for name in OPS})\n'
    )
    seen = on_mock(*(name.removeprefix("test_") for name in NO_DEVICE_OP), extra=extra)
    assert errors(seen) == {}
    assert {name for name, test in seen.items() if not test["call"]} == NO_DEVICE_OP


def test_the_names_are_those_of_the_history(load, data):
    history = data / "history"
    known = set()
    for path in [*history.glob("daily/*.json"), *history.glob("workflow/*/*/*.json")]:
        sweep = json.loads(path.read_bytes())
        known.update(sweep["metadata"]["failed_test_names"])
        known.update(result["test_name"] for result in sweep["results"])
    assert {name for name in load() if name.startswith("test_")} == known - NO_DEVICE_OP


def test_inputs_are_the_same_in_another_process_and_differ_between_ops(load):
    inputs = load()["inputs"]
    (a, b), (other, _) = inputs("add"), inputs("sub")
    assert not np.array_equal(a, b)
    assert not np.array_equal(a, other)
    script = (
        "import runpy, sys, unittest.mock as mock\n"
        "sys.modules.update(ttnn=mock.MagicMock(), torch=None)\n"
        "sys.stdout.buffer.write(runpy.run_path(sys.argv[1])['inputs']('sub')[0].tobytes())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, SUITE]) == other.tobytes()


@pytest.mark.parametrize(
    ("op", "function"),
    [("acos", np.arccos), ("acosh", np.arccosh), ("atanh", np.arctanh), ("log", np.log)],
)
def test_inputs_lie_in_the_domain_of_the_op(load, op, function):
    assert np.isfinite(function(*load()["inputs"](op))).all()


def test_an_integer_divisor_is_never_zero(load):
    assert load(dtype="int32")["inputs"]("remainder")[1].all()


@pytest.mark.parametrize(
    ("shape", "glu"),
    [("1,1,32,32", (1, 1, 32, 64)), ("32x65", (1, 1, 32, 64)), ("2, 32, 128", (1, 2, 32, 128))],
)
def test_a_glu_gets_a_width_that_it_can_split(load, shape, glu):
    assert load(shape=shape)["inputs"]("swiglu")[0].shape == glu


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("shape", shape) for shape in ["", "32", "32,,32", "0x32", "-1,32", "a,b", "1.5,2"]],
        ("dtype", "bfloat8_b"),
        ("layout", "tiles"),
        ("memory", "sram"),
    ],
)
def test_a_bad_option_is_refused_by_name(load, name, value):
    with pytest.raises(ValueError, match=f"{VARIABLES[name]} is '{value}'"):
        load(**{name: value})


RAMP = np.linspace(-5, 5, 1000)
NOISE = np.random.default_rng(0).normal(size=1000)
TRUTH = (RAMP > 0).astype(float)


@pytest.mark.parametrize(
    ("got", "want", "why"),
    [
        (RAMP + 0.3 * NOISE, RAMP, None),  # a correlation of 0.995
        (RAMP + 0.5 * NOISE, RAMP, "correlation is 0.98"),
        (-RAMP, RAMP, "correlation is -1"),
        (np.zeros(1000), RAMP, "it has 0 for -5"),
        (RAMP.reshape(10, 100), RAMP.reshape(100, 10), "shape"),
        (TRUTH, TRUTH, None),
        (np.r_[1, TRUTH[1:]], TRUTH, "1 of 1000 zeros and ones"),
        ([0, 0.001], [0, 0], "1 of 2 zeros and ones"),
        ([3.125] * 4, [3.14] * 4, None),
        ([3.14, 3.14, 4], [3.14] * 3, "it has 4 for 3.14"),
        ([[[610]]], 614, None),
        ([[[500]]], 614, "it has 500 for 614"),
        ([1.34, 1.33, 1.34], [1.33, 1.34, 1.33], None),
        ([np.inf, np.inf, 2, 3], [np.inf, np.nan, 2, 3], None),
        ([np.nan], [np.nan], None),
        ([np.nan, 2, 3], [1, 2, 3], "1 of 3 values disagree"),
        ([1, 2, 3], [np.inf, 2, 3], "1 of 3 values disagree"),
        ([-np.inf, 2, 3], [np.inf, 2, 3], "1 of 3 values disagree"),
        ([np.inf, 3, 2], [np.inf, 2, 3], "correlation is -1"),
    ],
)
def test_a_result_is_right_if_close_or_correlated(load, got, want, why):
    found = load()["mismatch"](np.array(got, float), np.array(want, float))
    assert found is None if why is None else why in found
