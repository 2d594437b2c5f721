"""After any edit in `damage`, each command's answer barely moves, or it names the cause."""

import random
import re
from pathlib import Path

import pytest
from pytest import approx

import damage
import made
import tenspeed
from made import KERNEL, Run, op, signpost

NAMED = re.compile(
    "unfinished|lacks its start|lost rows|part-way|taken out|untimed|fewer chips|stops early"
)
REAL = [
    "clip_encoder_wormhole.csv",
    "decoder/base1.csv.gz",
    "pairformer/before/run1.csv",
    "deepseek_layer_8chips.csv",
    "dlv3_p100.csv",
    "distilbert_2chips_2024.csv",
    "oft_signposts_2025.csv",
]


def model(chips=1, layers=5):
    """A head of 2 ops, layers of 9 and a tail of 2. The host pauses before it."""
    names = "HI" + "abcdefghi" * layers + "TU"
    return [
        op(c, {chip: 100 * ord(c) + chip for chip in range(chips)}, gap=900 if n else 10**6)
        for n, c in enumerate(names)
    ]


def signposted(chips):
    run = Run().eager(*model(chips))
    captured = run.capture(*model(chips))
    run.eager(signpost("start"))
    for _ in range(3):
        run.replay(captured)
    run.calls += 10**5  # so that the host reaches the last signpost after the replays
    return run.eager(signpost("stop")).rows


MADE = {
    "two passes": made.eager(*model() * 2),
    "three passes on two chips": made.eager(*model(2) * 3),
    "one replay": made.replayed(model(3)),
    "three replays": signposted(2),
}


@pytest.fixture(params=[*MADE, *REAL])
def rows(request):
    if request.param in MADE:
        return MADE[request.param]
    return damage.read(request.getfixturevalue("data") / "traces" / request.param)


def names(result):
    return any(map(NAMED.search, result.warnings))


def test_a_sound_trace_is_accused_of_nothing(rows):
    trace = damage.load(rows)
    assert all(one.whole for one in trace.passes)
    assert not names(tenspeed.report(trace, everything=True))
    assert not any("were sorted" in warning for warning in trace.warnings)


def test_after_a_loss_each_answer_barely_moves_or_names_the_cause(rows, cli):
    whole = damage.load(rows)
    report, layers = tenspeed.report(whole), tenspeed.layers(whole)
    Path("whole.csv").write_text(damage.text(rows), newline="")
    cli("baseline", "whole.csv", "-o", targets := "targets.json")
    for seed, edit in enumerate(damage.LOSSES):
        left = edit(rows, random.Random(seed))
        trace = damage.load(left)
        # A file that stops in its first pass may look whole. Only a comparison can tell.
        timed, timed_left = ([*filter(damage.is_timed, some)] for some in (rows, left))
        if len(trace.passes) == 1 and timed_left == timed[: len(timed_left)]:
            continue
        new = tenspeed.report(trace)
        assert names(new) or new.totals.kernel_ns == approx(report.totals.kernel_ns, rel=0.02), edit
        new = tenspeed.layers(trace)
        assert names(new) or (new.layers, new.head_ops) == (layers.layers, layers.head_ops), edit
        try:
            new = tenspeed.check(trace, targets)
            assert names(new) or new.passed, edit
        except tenspeed.TenspeedError as error:
            assert NAMED.search(str(error)), edit
        new = tenspeed.diff(whole, trace)
        assert names(new) or new.verdict == "same", edit


def test_a_sorted_file_reads_as_if_it_were_not(rows):
    before = tenspeed.report(damage.load(rows))
    sorts = [*damage.SORTS.values()]
    for sort in sorts if len(rows) < 700 else random.Random(len(rows)).sample(sorts, 2):
        edited = sort(rows)
        after = tenspeed.report(damage.load(edited))
        assert after.totals == before.totals
        assert [one.kernel_ns for one in after.trace.passes] == [
            one.kernel_ns for one in before.trace.passes
        ]
        timed = after.trace.rows.drop_nulls("kernel_ns")
        for row, name, ns in timed.select("id", "name", "kernel_ns").rows():
            assert (edited[row - 2]["OP CODE"], float(edited[row - 2][KERNEL])) == (name, ns)
