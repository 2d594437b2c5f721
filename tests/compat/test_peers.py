"""`classic` beside the real tt-perf-report 1.4.1, and under the real ttnn-visualizer 0.108.0.

Each allowance here is a difference that docs/reference/classic.md lists.
"""

import json
import re
import subprocess

import pytest
from pytest import approx

from made import read
from real import FACTS
from tenspeed.ops.catalogue import kind_of

MERGED_BY_QUEUE = ("distilbert", "decoder")
SAME = [
    *("Device", "Cores", "FLOPs", "Math Fidelity", "Output Datatype", "Input 0 Datatype"),
    *("Input 1 Datatype", "DRAM Sharded", "Input 0 Memory", "Global Call Count", "Sub Device ID"),
    *("Bound Analysis", "Raw OP Code"),
]
# It does without matplotlib, and half of its time goes on a picture that nothing here reads.
UNDRAWN = """
import gc, sys
gc.disable()
sys.modules["matplotlib"] = None
from tt_perf_report.perf_report import main
main()
gc.freeze()
"""


def run_peer(peer, *flags):
    command = [peer.with_name("python"), "-c", UNDRAWN, *flags]
    subprocess.run(command, check=True, capture_output=True)


def value(cell):
    try:
        return "" if cell == "nan" else approx(float(cell), rel=1e-9)
    except ValueError:
        return cell


def number(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def undecorated(code):
    """Without what old files made unreadable to the peer, and the flags that it invents."""
    return re.sub(r"p=.* d=|ABH=\w+| SR", "", code)


@pytest.mark.parametrize("name", [facts[0] for facts in FACTS])
def test_classic_writes_what_the_peer_writes(cli, data, peer, name):
    flags = [data / "traces" / name, "--ignore-signposts", "--raw-op-codes", "--group-by", "op"]
    # The peer's merge goes wrong on these, so compare each chip's rows.
    flags += ["--no-merge-devices"] * name.startswith(MERGED_BY_QUEUE)
    # Its gaps after a sort by host time are those of other neighbours.
    run_peer(peer, *flags, "--tracing-mode", "--csv", "theirs.csv")
    cli("classic", *flags, "--csv", "ours.csv")
    theirs, ours = read("theirs.csv"), read("ours.csv")
    assert list(ours[0]) == list(theirs[0])
    if name.startswith("decoder"):  # capture rows
        theirs = [row for row in theirs if row["Device Time"]]
    assert [row["ID"] for row in ours] == [row["ID"] for row in theirs]

    kept, chips = 0, set()
    for n, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        rejected = our["Device Time"] and not their["Device Time"]
        kept += bool(rejected)
        same = [*SAME, *["Device Time"] * (not rejected)]
        if their["Op Category"] != "Other":
            same.append("Op Category")
        if "Minimal" not in our["OP Code"]:
            same += ["Inner Dim Block Size", "Output Subblock H", "Output Subblock W"]
        assert {c: number(our[c]) for c in same} == {c: value(their[c]) for c in same}
        assert undecorated(our["OP Code"]) == undecorated(their["OP Code"])
        if number(our["Op-to-Op Gap"]) != value(their["Op-to-Op Gap"]):
            after_untimed = not theirs[n - 1]["Device Time"] and not their["Op-to-Op Gap"]
            first_on_its_chip = our["Device"] not in chips and not our["Op-to-Op Gap"]
            assert after_untimed or first_on_its_chip, our["ID"]
        chips.add(our["Device"])
    assert kept == (name == "unary_repeats/run2.csv")

    their_sums, our_sums = read("theirs_stacked.csv"), read("ours_stacked.csv")
    assert list(our_sums[0]) == list(their_sums[0])
    if not kept:
        assert sums(our_sums) == approx(sums(their_sums), abs=0.011)


def sums(rows):
    times = {(r["Op Code"], r.get("Device")): float(r["Device Time Sum [μs]"]) for r in rows}
    return {key: time for key, time in times.items() if time}


def test_rates_agree_where_the_peers_constants_are_right(cli, data, peer):
    flags = [data / "traces/dlv3_p100.csv", "--arch", "p100"]
    run_peer(peer, *flags, "--csv", "theirs.csv")
    cli("classic", *flags, "--csv", "ours.csv")
    for our, their in zip(read("ours.csv"), read("theirs.csv"), strict=True):
        for column in ("Total %", "FLOPs %", "Available Cores", "Bound"):
            assert number(our[column]) == value(their[column])
        if their["DRAM %"]:  # block floats are 6.25% larger, and the bias counts
            assert 1 <= float(our["DRAM %"]) / float(their["DRAM %"]) < 1.5
    assert read("ours_stacked.csv") == read("theirs_stacked.csv")


def test_every_flag_and_every_listed_category_is_the_peers(cli, peer):
    flags = set(
        re.findall(
            r"--[a-z0-9-]{3,}", subprocess.check_output([peer, "-h"], text=True).split("\n\n")[0]
        )
    )
    assert len(flags) == 23
    assert flags <= set(re.findall(r"--[a-z0-9-]+", cli("classic", "--help").out))

    code = (
        "import json, tt_perf_report.perf_report as p;"
        "print(json.dumps({n: c for c, ns in p.OPERATION_CATEGORIES.items() for n in ns}))"
    )
    listed = json.loads(subprocess.check_output([peer.with_name("python"), "-c", code]))
    assert {name: kind_of(name).category for name in listed} == listed


VISUALIZE = """
import json, pathlib, sys
from ttnn_visualizer import csv_queries
from tenspeed.compat import perf_report

csv_queries.perf_report = perf_report
queries = csv_queries.OpsPerformanceReportQueries
options = queries._report_options(merge_devices=sys.argv[2] == "True")
result = queries._generate_report_uncached(pathlib.Path(sys.argv[1]).read_text(), options)
pathlib.Path("result.json").write_text(json.dumps(result, default=str))
"""


@pytest.mark.parametrize(
    ("name", "merge", "rows", "microseconds"),
    [
        ("dlv3_p100.csv", True, 387, 8698),
        ("deepseek_layer_8chips.csv", True, 26, 11_676),
        ("deepseek_layer_8chips.csv", False, 208, 79_469),
        ("integral_image.csv", True, 27, 11_398),
    ],
)
def test_the_visualizer_runs_on_our_module(
    tmp_path, data, visualizer_python, name, merge, rows, microseconds
):
    command = [visualizer_python, "-c", VISUALIZE, data / "traces" / name, str(merge)]
    said = subprocess.check_output(command, cwd=tmp_path, text=True)
    result = json.loads((tmp_path / "result.json").read_text())
    assert said.startswith("Scope: everything")  # ours ran, not the peer
    assert len(result["report"]) == rows
    assert round(sum(float(row["device_time"] or 0) for row in result["report"])) == microseconds
    assert result["stacked_report"]
