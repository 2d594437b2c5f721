"""Layers, the gate and diff on recorded traces and targets."""

import json
from collections import Counter

import pytest

import made
import tenspeed


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("clip_encoder_wormhole.csv", (2, 4, 32, 29, 4)),
        ("decoder/base1.csv.gz", (2, 2, 4, 26, 3)),
        ("decoder/extra_op.csv.gz", (2, 2, 4, 27, 3)),
        ("distilbert_2chips_2024.csv", (1, None, 6)),
        ("pairformer/before/run1.csv", (1, 4, 3, 488)),
        ("pairformer/after/run2.csv", (1, 4, 4, 524)),
        *(
            (name, (1, 0, 0))
            for name in (
                *("deepseek_layer_8chips.csv", "dlv3_p100.csv", "integral_image.csv"),
                *("unary_repeats/run1.csv", "reduce_resaved_2024.csv", "add_sweep_2024.csv"),
                *("relu_sharded_2024.zip", "forge_mlp.csv"),
            )
        ),
    ],
)
def test_the_stated_structure(data, name, expected):
    one = tenspeed.layers(tenspeed.load(data / "traces" / name))
    found = one.passes, one.head_ops, one.layers, one.ops_per_layer, one.tail_ops
    assert all(stated in (None, got) for stated, got in zip(expected, found, strict=False)), found


def test_the_decoders_gate(data):
    def load(name):
        return tenspeed.load(data / f"traces/decoder/{name}.csv.gz")

    targets = tenspeed.baseline(load(f"base{n}") for n in (1, 2, 3)).targets
    rerun = tenspeed.check(load("base4"), targets, fail_faster=True)
    assert rerun.passed
    for op in (one for one in rerun.verdicts if one.metric == "kernel_duration"):
        too_small = 0.05 * op.target_ns < 1000  # about 0.002% of the pass
        assert too_small or 1.05 * op.measured_ns > op.target_ns * (1 + op.margin_percent / 100)
    for name, key, kind in (
        ("slower_matmul", "MatmulDeviceOperation_1", "slower"),
        ("extra_op", "CopyDeviceOperation_0", "new"),
    ):
        failures = [(f.group, f.key, f.kind) for f in tenspeed.check(load(name), targets).failures]
        assert failures == [("decoder-first", key, kind), ("decoder-mid", key, kind)]
        result = tenspeed.diff(load("base1"), load(name))
        assert (result.verdict, [c.name for c in result.changes]) == ("slower", [key[:-2]])


def test_each_unary_run_left_out(data):
    rows = [made.read(path) for path in sorted((data / "traces/unary_repeats").iterdir())]
    traces = [made.load(run) for run in rows]
    false = caught = 0
    for n, run in enumerate(rows):
        targets = tenspeed.baseline(traces[:n] + traces[n + 1 :]).targets
        false += len(tenspeed.check(traces[n], targets).failures)
        slowed = [row | {made.KERNEL: round(1.15 * float(row[made.KERNEL]))} for row in run]
        caught += sum(f.key != "total" for f in tenspeed.check(made.load(slowed), targets).failures)
        assert tenspeed.diff(traces[n], traces[n - 1]).verdict == "same"
    assert false == 0
    assert caught >= 0.95 * 540


def test_the_pairformer_change(data, as_json):
    folder = data / "traces/pairformer"
    for run in ("", "run1.csv"):
        result = as_json("diff", folder / "before" / run, folder / "after" / run)
        assert (result["verdict"], result["percent"]) == ("faster", pytest.approx(-1.5, abs=0.1))
        assert result["changes"][0]["name"] == "TransposeDeviceOperation"
    for side in ("before", "after"):
        result = as_json("diff", folder / side / "run1.csv", folder / side / "run2.csv")
        assert (result["verdict"], result["changes"]) == ("same", [])


def test_segformer_aligns_across_releases(data, as_json):
    result = as_json("diff", *(data / f"traces/segformer_{year}.csv" for year in (2024, 2025)))
    assert result["verdict"] == "faster"
    lone = {one["name"] for one in result["changes"] if one["kind"] in ("added", "removed")}
    assert lone.isdisjoint(["Matmul", "OptimizedConvNew", "LayerNorm", "Softmax"])


@pytest.mark.parametrize("name", ["decoder_4u", "decoder_6u", "prefill_4096"])
def test_galaxys_targets(data, name):
    """On a run made up from the targets themselves."""
    path = data / f"targets/galaxy_{name}.json"
    groups = json.loads(path.read_text())

    def ops(entries, slower):
        return [
            made.op(
                key.rpartition("_")[0],
                round(entry["kernel_duration"] * (1.1 if key == slower else 1)),
                gap=round(entry["op_to_op"]),
            )
            for key, entry in entries.items()
        ]

    def failures(slower):
        layers = ops(groups.get("decoder", groups), slower) * (3 if "decoder" in groups else 1)
        model = [*made.spell("hijk"), *layers, *ops(groups.get("model_tail", {}), None)]
        return tenspeed.check(made.load(made.replayed(model)), path).failures

    assert failures(None) == []
    assert Counter((f.key, f.kind) for f in failures("Matmul_1")) == {("Matmul_1", "slower"): 1}
