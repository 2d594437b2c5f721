"""Rough times for ops that were not measured, on a 64-core Wormhole at 1 GHz and 288 GB/s."""

import pytest
from pytest import approx

import made
from conftest import ROOT
from made import L1, eager, matmul, op, tensor
from tenspeed.cost import estimate
from tenspeed.cost.rates import Costs
from tenspeed.cost.work import Hints


def parts(row):
    trace = made.load(eager(row))
    costs = Costs(trace, Hints())
    return trace.descriptions[0], costs.work(0), costs.floor(0, 64), trace.chip.board


def terms(row, cores):
    values = estimate.terms_of(*parts(row), cores)
    return {term: value for term, value in zip(estimate.TERMS, values, strict=True) if value}


def rows(*shape, **more):
    y, x = shape[-2:]
    unpadded = {"Y_PAD[LOGICAL]": f"{y}[{y}]", "X_PAD[LOGICAL]": f"{x}[{x}]"}
    return tensor(*shape, **more) | unpadded | {"LAYOUT": "ROW_MAJOR"}


def test_a_matmuls_terms():
    # It reads 2 x 8 + 8 x 4 = 48 tiles, and writes 8. A core does 2,048 FLOP a ns at HiFi2.
    expected = {"start": 1, "dram": 56 * 2048 / 288, "flop": 2 * 64 * 256 * 128 / 2048 / 4}
    assert terms(matmul(64, 256, 128, 1), cores=4) == approx(expected | {"tiles": 48 / 4})


def test_narrow_rows_and_the_padding_that_a_tilize_writes():
    source, result = rows(2048, 8, memory=L1), tensor(2048, 8, memory=L1)
    found = terms(op("TilizeWithValPadding", inputs=[source], outputs=[result]), cores=16)
    assert found == {"start": 1, "tiles": 4, "rows": 128, "narrow_rows": 128, "filled": 3}


@pytest.mark.parametrize(("form", "term"), [(tensor, "refolded_tiles"), (rows, "refolded_rows")])
def test_a_reshape_of_the_last_dimensions_touches_every_tile(form, term):
    def reshape(*shape):
        return op(
            "Reshape", inputs=[form(2, 64, 256, memory=L1)], outputs=[form(*shape, memory=L1)]
        )

    assert terms(reshape(2, 128, 128), cores=64)[term] == 1  # 32 tiles cannot use 64 cores
    assert term not in terms(reshape(2, 1, 64, 256), cores=64)


def test_it_is_above_the_floor_falls_with_cores_and_needs_a_floor():
    known = parts(matmul(1024, 2048, 512, 1))
    assert known[2].ns < estimate.estimate_ns(*known, 64) < estimate.estimate_ns(*known, 8) / 2
    assert estimate.estimate_ns(*parts(op("Matmul", inputs=[])), 64) is None


def test_the_shipped_factors_still_fit_the_real_traces(data, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import tenspeed
    from estimate import MODELS

    for name in [MODELS[model][0] for model in ("CLIP", "DeepSeek", "DeepLabV3", "Pairformer")]:
        report = tenspeed.report(tenspeed.load(data / "traces" / name))
        ops = report.in_scope.select("desc", "cores", "available_cores").rows()
        total = sum(report.costs.estimate(*one) or 0 for one in ops)
        assert 0.5 < total / report.totals.kernel_ns < 2, name
