"""Collectives on a mesh, experts, the prefetcher, and ops that touch part of a tensor."""

import pytest
from pytest import approx

import made
from made import L1, eager, op, tensor

SMALL, LARGE = tensor(96, 320), tensor(96, 1280)  # 61,440 bytes, and four times that


def one(row):
    return made.analyse(eager(row)).ops.row(0, named=True)


@pytest.mark.parametrize(
    ("case", "field", "value"),
    [
        ("sdpa_ring_distributed", "flops", 2 * 8 * 2048 * 4096 * 256),
        ("sdpa_ring_distributed", "floor_ns", 262_144),
        ("sdpa_sliding_window", "floor_ns", 491_520),
        ("matmul_workers_per_bank", "flops_percent", 39.5),
        ("all_gather_axis_links", "floor_ns", 1_006_633),
        ("reduce_scatter_no_ring_size", "floor_ns", 1_006_633),
        ("prefetcher", "dram_percent", 85.52),
    ],
)
def test_the_shared_cases(report, data, case, field, value):
    result = report(data / f"faults/traces/{case}.csv")
    assert result["ops"][0][field] == approx(value, rel=1e-3)
    assert not any("Prefetcher" in finding["message"] for finding in result["findings"])


def test_the_shared_case_of_names_with_all_gather_in_them(report, data):
    ops = report(data / "faults/traces/names_all_gather.csv")["ops"]
    assert [(one["category"], one["kernel_ns"]) for one in ops] == [
        ("Compute", 60_000),
        ("CCL", 200_000),
        ("Compute", 90_000),
    ]


@pytest.mark.parametrize(
    ("name", "ns"), [("PreAllGather", 60), ("RingAttentionAllGatherAsync", 50)]
)
def test_only_a_true_collective_takes_the_mean_of_its_chips(name, ns):
    assert one(op(f"{name}DeviceOperation", {0: 40_000, 1: 60_000}))["kernel_ns"] == 1000 * ns


@pytest.mark.parametrize(
    ("links", "topologies", "ports"),
    [
        ("{0; 1}", "Linear Linear", 1),
        ("{2; 0}", "Linear Ring", 2),
        ("{0; 2}", "Linear Ring", 4),
        ("{1; 2}", "Ring Linear", 4),
    ],
)
def test_an_all_gather_uses_the_links_of_each_axis(links, topologies, ports):
    printed = "; ".join(f"Topology::{name}" for name in topologies.split())
    attributes = {"num_devices": 4, "axis_num_links": links, "axis_topology": f"{{{printed}}}"}
    result = one(op("AllGather", inputs=[SMALL], outputs=[LARGE], attributes=attributes))
    assert result["floor_ns"] == approx(3 * 61_440 / ports / 12.5)


@pytest.mark.parametrize(
    ("name", "source", "outputs", "sent"),
    [
        ("ReduceScatter", LARGE, [tensor(2, 96, 1280), SMALL], 3 * 61_440),
        ("AllGather", SMALL, [LARGE], 3 * 61_440),
        ("AllGather", SMALL, [tensor(96, 640)], 61_440),
        ("AllGather", SMALL, [tensor(96, 800)], None),
        ("AllGather", SMALL, [SMALL], None),
        ("AllReduceAsync", LARGE, [SMALL], None),
    ],
)
def test_the_chips_are_counted_from_the_shapes_if_need_be(name, source, outputs, sent):
    result = one(op(name, inputs=[source], outputs=outputs, attributes={"num_links": 1}))
    assert result["floor_modelled"] == bool(sent)
    assert not sent or result["floor_ns"] == approx(sent / 12.5)


def test_an_all_gather_of_one_batch_reads_and_sends_only_that():
    attributes = {"num_devices": 4, "num_links": 1}
    row = op("HighBwAllGather", inputs=[tensor(8, 96, 320)], outputs=[LARGE], attributes=attributes)
    assert (one(row)["dram_bytes"], one(row)["floor_ns"]) == approx((5 * 61_440, 14_745.6))


@pytest.mark.parametrize(("setting", "cores"), [("a=1", 12), ("num_workers_per_dram_bank=3", 36)])
def test_a_dram_sharded_matmul_may_have_several_cores_for_each_bank(setting, cores):
    config = {"program_config": f"MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig({setting})"}
    result = one(made.matmul(32, 320, 1280, 10_000, attributes=config))
    assert result["flops_percent"] == approx(100 * 26_214_400 / 10_000 / 2048 / cores)


@pytest.mark.parametrize("ns", [17_500, 10**6])
def test_the_prefetcher_reads_its_weights_for_each_layer_and_draws_no_finding(cli, ns):
    inputs = [SMALL, LARGE, tensor(12, 32, dtype="UINT32", memory=L1)]
    rows = eager(op("DramPrefetcher", ns, inputs=inputs, attributes={"num_layers": 15}), op("A"))
    result = made.analyse(rows)
    assert result.ops["floor_ns"][0] == approx(15 * 307_200 / 288)
    assert not any(2 in finding.op_ids for finding in result.findings)
    assert "921,600 (15 times 96x320)" in cli("op", made.write("t.csv", rows), 2).said


@pytest.mark.parametrize(("ns", "slow"), [(30_000, False), (300_000, True)])
def test_a_prefetched_matmul_is_not_slow_while_it_waits_for_its_weights(ns, slow):
    """Its FLOP take 4 µs, but its 8.9 MB of weights take 31 µs to come from DRAM."""
    inputs = [tensor(32, 2048, memory=L1), tensor(2048, 4096, dtype="BFLOAT8_B")]
    attributes = {"global_cb": "CB(size=1)", "program_config": "Config(in0_block_w=4)"}
    row = op(
        "Matmul", ns, inputs=inputs, outputs=[tensor(32, 4096, memory=L1)], attributes=attributes
    )
    assert bool(made.analyse(eager(row)).findings) == slow


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("UnifiedRoutedExpertFfnDeviceOperation", {}),
        ("MoECompute", {}),
        ("CombineDeviceOperation", {}),
        ("Extract", {}),
        ("RoutedMatmulLater", {}),  # not listed
        ("PerTokenCastBack", {"token_count_aware": "true"}),
        ("HighBwAllGather", {"gathered_dim_size": 640}),
    ],
)
def test_tensors_that_are_capacities_give_no_floor_and_no_doubt_of_shapes(name, attributes):
    tensors = {"inputs": [LARGE, tensor(1280, 320)], "outputs": [LARGE], "attributes": attributes}
    result = made.analyse(eager(op(name, 900, **tensors), op("A"), op(name, 900_000, **tensors)))
    assert result.ops["floor_ns"].is_null().to_list() == [True, False, True]
    (warning,) = result.warnings
    assert "capacities" in warning


@pytest.mark.parametrize(
    ("name", "inputs", "dram_bytes"),
    [
        ("SparseSDPA", [SMALL, LARGE], 61_440),
        ("NlpKVCacheLoadSlice", [LARGE], 61_440),
        ("MoeHashGate", [SMALL, LARGE], 61_440),
        ("Uniform", [SMALL], 61_440),
        ("MeshPartition", [LARGE], 2 * 61_440),
        ("MorehSoftmax", [SMALL, SMALL], 2 * 61_440),  # the second is its output
        ("Softmax", [SMALL, SMALL], 3 * 61_440),  # the second is a mask
        ("PerTokenCastBack", [SMALL], 2 * 61_440),
        ("RotaryEmbedding", [tensor(3, 32, 320), LARGE, LARGE], 2 * 61_440 + 2 * 20_480),
    ],
)
def test_no_floor_charges_for_what_an_op_may_leave_untouched(name, inputs, dram_bytes):
    row = op(name, inputs=inputs, outputs=[SMALL], attributes={"token_count_aware": "false"})
    assert one(row)["dram_bytes"] == approx(dram_bytes)
