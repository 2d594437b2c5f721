"""What a tuned op takes, worked by hand from the efficiencies in cost/tuned.py."""

import pytest
from pytest import approx

import made
from made import L1, eager, matmul, op, tensor
from tenspeed.cost.rates import Costs
from tenspeed.cost.tuned import tuned_times
from tenspeed.cost.work import Hints


def tuned(row):
    trace = made.load(eager(row))
    costs, family = Costs(trace, Hints()), trace.descriptions[0].family
    times = tuned_times(family, costs.work(0), costs.floor(0, 64), trace.chip.board, 64)
    return {resource: ns for resource, ns in times.items() if ns}


@pytest.mark.parametrize(
    ("name", "cycles"),
    [
        *{
            "Move": 40,
            "Halo": 40,
            "Pool2D": 175,
            "Unary": 320,
            "Tilize": 400,
            "Reduce": 500,
        }.items(),
        *{"Embeddings": 850, "PagedFillCache": 900, "LayerNorm": 1200, "Softmax": 1300}.items(),
    ],
)
def test_each_family_has_its_cycles_for_a_tile(name, cycles):
    held = tensor(256, 768, memory=L1)  # three tiles for each of 64 cores
    assert tuned(op(name, inputs=[held, held], outputs=[held])) == {"cores": approx(3 * cycles)}


def test_a_few_tiles_use_as_few_cores_and_part_of_a_tile_uses_one():
    six = [tensor(64, 96, memory=L1)]
    assert tuned(op("Unary", inputs=six, outputs=six, DEVICE_ARCH="blackhole")) == {
        "cores": approx(320 / 1.35)
    }
    padded = [tensor(32, 24, memory=L1)]
    assert tuned(op("FillPad", inputs=padded, outputs=padded)) == {"cores": approx(400 / 4)}


def test_a_matmul_reaches_a_share_of_each_peak():
    assert tuned(matmul(256, 512, 1024, 10**6)) == approx(
        {"FLOP": 2048 / 0.74, "DRAM": 1_835_008 / 288 / 0.85, "cores": 1_310_720 / 128 / 64}
    )


def test_attention_also_takes_the_softmax_of_its_scores():
    query, keys = tensor(2, 3, 256, 64, memory=L1), tensor(2, 1, 1024, 64, memory=L1)
    row = op("SDPA", inputs=[query, keys, keys], outputs=[query], attributes={"is_causal": "false"})
    assert tuned(row) == approx({"FLOP": 3072 / 0.45, "cores": 1536 * 570 / 64})


@pytest.mark.parametrize(
    ("name", "links", "ns"),
    [
        ("AllGather", 2, 7372.8 / 0.6),
        ("AllGatherMatmulAsync", 2, 7372.8 / 0.6),
        ("AllGather", 0, 0),
    ],
)
def test_a_transfer_has_a_latency(name, links, ns):
    inputs, attributes = [tensor(96, 320), tensor(1280, 64)], {"ring_size": 4, "num_links": links}
    row = op(name, inputs=inputs, outputs=[tensor(96, 1280)], attributes=attributes)
    assert tuned(row)["Ethernet"] == approx(10_000 + ns)
