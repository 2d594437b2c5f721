"""The calls that tt-metal's per-layer test makes."""

import io
import math
import subprocess
import sys

import pandas as pd
import pytest

import made
from made import KERNEL, SKEW, eager, op, replayed, spell
from tenspeed import compat


def frame(rows):
    df = pd.read_csv(io.StringIO(made.text(rows)))
    return df[df["OP TYPE"].isin(["tt_dnn_device"])]


def names(df):
    return None if df is None else "".join(df["OP CODE"])


def test_merging_takes_the_slowest_chip_or_the_mean():
    rows = eager(
        made.signpost("start"),
        op("Matmul", {0: 10, 1: 30}),
        op("Matmul", {1: 7}),
        op("RMSAllGather", {0: 10, 1: 31}),
        op("Matmul", {0: 99, 1: 5}),
    )
    rows[-2][KERNEL] = ""
    df = frame(rows)
    merged = compat.merge_device_rows(df)
    assert merged[KERNEL].tolist() == [30, 7, 20.5, 5]
    assert merged["DEVICE ID"].tolist() == [1, 1, 0, 1]
    assert [*merged.columns] == [*df.columns]
    with pytest.raises(ValueError, match="no rows"):
        compat.merge_device_rows(df[:0])


def test_the_pipeline_on_eager_capture_and_replay():
    def model(ns):
        layers = [op(name, {0: ns * n, 1: 1}) | {SKEW: n} for n in (1, 2, 4) for name in "aba"]
        return [op("h", {0: 1, 1: 1}), *layers, op("t", {0: 1, 1: 1})]

    merged = compat.merge_device_rows(frame(replayed(model(10), warm_up=model(100))))
    frames = compat.split_compile_and_trace(merged, mode="decode", num_runs=2, num_layers=3)
    assert [*map(names, frames[::2])] == ["habaabaabat", "aba", "abaaba", "t"]
    compiled, _, _ = compat.process_measurements(frames[4], 2)
    kernel, gap, skew = compat.process_measurements(frames[5], 2)
    assert compiled["avg"] == {"a_0": 300, "a_1": 300, "b_0": 300}
    assert [kernel[stat]["a_1"] for stat in ("avg", "min", "max")] == [30, 20, 40]
    assert (gap["avg"]["b_0"], skew["max"]["b_0"]) == (1000, 4)


@pytest.mark.parametrize(
    ("text", "runs", "layers", "expected"),
    [
        ("s habab habab", 2, 2, ["habab", "ab", "ab", None]),
        ("abab abab", 2, 2, ["abab", "ab", "ab", None]),
        ("hC abc abc t", 1, 2, ["hcabcabct", "cab", "cab", "ct"]),  # the window slides
        ("habct habct", 2, 1, ["habct", "", "", "habct"]),
    ],
)
def test_splitting_without_replays(text, runs, layers, expected):
    frames = compat.split_compile_and_trace(frame(eager(*spell(text))), "prefill", runs, layers)
    assert [*map(names, frames[::2])] == [*map(names, frames[1::2])] == expected
    assert (frames[0].index[0] < frames[1].index[0]) == (runs > 1)


def test_wrong_counts_are_errors():
    df = frame(eager(*spell("h ab ab t")))
    with pytest.raises(ValueError, match="have 2 layers"):
        compat.split_compile_and_trace(df, num_layers=3)
    with pytest.raises(ValueError, match="2 equal runs"):
        compat.split_compile_and_trace(df, num_runs=2, num_layers=2)
    with pytest.raises(ValueError, match="divide"):
        compat.process_measurements(df, 2)


@pytest.mark.parametrize(
    ("value", "passes"),
    [(110, True), (90, True), (111, False), (89, False), (math.nan, False), (None, False)],
)
def test_margins_hold_both_ways_and_nan_fails(value, passes, caplog):
    assert compat.verify_value_within_margin(value, 100, 0.1, "Matmul_0", "kernel") is passes
    assert ("Matmul_0 kernel" in caplog.text) is not passes


def test_print_dict(capsys):
    compat.print_dict({"avg": {"a_0": 1.5}}, "KERNELS")
    assert capsys.readouterr().out == "KERNELS = {'avg': {'a_0': 1.5}}\n"


def test_pandas_is_optional():
    code = "import sys; sys.modules['pandas'] = None; from tenspeed.compat import print_dict"
    subprocess.run([sys.executable, "-c", code], check=True)
