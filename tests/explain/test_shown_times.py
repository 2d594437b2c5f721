"""Gaps that add up, and figures that are called what they are."""

import pytest

import made
from made import GAP, KERNEL, eager, op

FIRMWARE = "DEVICE FW DURATION [ns]"


def with_a_mid_run_read(wait_ns):
    rows = eager(op("A"), op("B", gap=3000), op("C", gap=wait_ns), op("D", gap=4000))
    rows[2][GAP] = 0
    return rows


def test_a_gap_of_zero_is_the_wait_that_the_cycles_show(report):
    result = report(with_a_mid_run_read(700_000))
    assert [one["gap_ns"] for one in result["ops"]] == [None, 3000, 700_000, 4000]
    assert sum(row["gap_ns"] for row in result["categories"]) == result["totals"]["gaps_ns"]


def test_a_gap_of_zero_stands_where_the_firmware_may_explain_the_wait(report):
    assert report(with_a_mid_run_read(900))["ops"][2]["gap_ns"] == 0


def test_classic_keeps_the_files_gap_of_zero(cli):
    cli("classic", made.write("t.csv", with_a_mid_run_read(700_000)), "--csv", "out.csv")
    gaps = {row["ID"]: row["Op-to-Op Gap"] for row in made.read("out.csv")}
    assert float(gaps["4"]) == 0


@pytest.mark.parametrize("damaged", [False, True])
def test_each_row_of_a_collective_is_judged_by_its_own_firmware(report, damaged):
    rows = eager(op("AllGather", {0: 50_000, 1: 250_000, 2: 230_000, 3: 270_000}))
    rows[2][FIRMWARE] = rows[2][KERNEL] // (3 if damaged else 1)
    warnings = [text for text in report(rows)["warnings"] if "edited or damaged" in text]
    assert ["row 4" in text for text in warnings] == [True] * damaged


@pytest.mark.parametrize("command", [("report", "t.csv"), ("op", "t.csv", 2)])
def test_simulated_figures_are_not_called_counters(cli, command):
    cells = {"NOC UTIL (%)": 20.5, "DRAM BW UTIL (%)": 41, "FPU Util Avg (%)": 30}
    made.write("t.csv", eager(op("Unary") | cells))
    measured, simulated = cli(*command).out.split("profiler's counters")[1].split("Simulated")
    assert "FPU Util" in measured and "UTIL" not in measured
    assert "NOC UTIL" in simulated and "DRAM BW UTIL" in simulated
