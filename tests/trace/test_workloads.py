"""What one step is: with submeshes, phases, a compiler's set-up, and the prefetcher."""

import random
import shlex

import pytest

import made
import tenspeed
from made import END, GAP, KERNEL, REPLAY, START, op, signpost


class Host:
    """Sends a call every 2 µs, to submeshes that each work through a queue of their own."""

    def __init__(self, chips=2):
        self.rows, self.chips, self.calls, self.now, self.free = [], chips, 0, 0, {}

    def send(self, submesh, name, ns, run=True):
        self.calls, self.now = self.calls + 1, self.now + 2000
        chips = range(submesh * self.chips, (submesh + 1) * self.chips)
        one = op(name, ns) | {"HOST START TS": self.now}
        rows = [one | {"DEVICE ID": c, "GLOBAL CALL COUNT": 1024 * self.calls + c} for c in chips]
        self.rows += [self.run(row) for row in rows] if run else rows
        return rows

    def run(self, row):
        chip, ns = row["DEVICE ID"], row["times"][0]
        start = max(self.now, self.free.get(chip, 0) + 500)
        gap, self.free[chip] = start - self.free.get(chip, start), start + ns
        return row | {KERNEL: ns, GAP: gap, START: start, END: start + ns}

    def eager(self, work, interleaved=False):
        """`work` is {submesh: {op name: ns}}."""
        calls = [(n, s, *one) for s, ops in work.items() for n, one in enumerate(ops.items())]
        for _, submesh, name, ns in sorted(calls) if interleaved else calls:
            self.send(submesh, name, ns)
        return self

    def capture(self, work):
        return {
            s: [row for name, ns in ops.items() for row in self.send(s, name, ns, run=False)]
            for s, ops in work.items()
        }

    def replay(self, captured, number):
        for submesh, rows in captured.items():
            ids = {"METAL TRACE ID": submesh, REPLAY: number}
            self.rows += sorted((self.run(r) | ids for r in rows), key=lambda r: r["DEVICE ID"])
        return self

    def wait(self, title=None):
        self.now = max([self.now, *self.free.values()]) + 300_000
        self.rows += [signpost(title) | {"HOST START TS": self.now}] if title else []
        return self


def work(names, *submeshes, ns=100_000):
    return {submesh: dict.fromkeys(names, ns) for submesh in submeshes}


@pytest.mark.parametrize("seed", range(20))
def test_submeshes_that_run_alike_at_once_are_one_pass_as_long_as_the_slowest(seed):
    rng = random.Random(seed)
    submeshes, passes, host = rng.randint(2, 8), rng.randint(1, 3), Host(rng.randint(1, 2))
    replayed, marked, interleaved = (rng.random() < 0.5 for _ in "abc")
    times = {s: {c: rng.randint(50_000, 200_000) for c in "abcde"} for s in range(submeshes)}
    captured = host.capture(times) if replayed else None
    for number in range(1, passes + 1):
        host.wait("start" if marked else None)
        host.replay(captured, number) if replayed else host.eager(times, interleaved)
        host.wait("stop" if marked else None)
    trace = made.load(host.rows)
    result, slowest = tenspeed.report(trace), max(sum(t.values()) for t in times.values())
    assert (result.totals.ops, result.totals.kernel_ns) == (5, slowest)
    assert (len(trace.passes), trace.devices) == (passes, submeshes * host.chips)
    assert not [w for w in result.warnings if "floor" not in w and "imbalance" not in w]
    assert tenspeed.diff(trace, trace).before_ns == slowest


def test_submeshes_that_warm_up_in_turn_share_that_pass_too():
    host, captured = Host(), {}
    for submesh in (0, 1):
        captured |= host.eager(work("abc", submesh)).wait().capture(work("abc", submesh))
    host.replay(captured, 1).replay(captured, 2)
    assert [one.ops for one in made.load(host.rows).passes] == [3, 3, 3]


def test_a_warm_up_on_one_submesh_is_a_pass_of_its_own():
    host = Host().eager(work("abc", 0, ns=900_000)).wait().eager(work("abc", 0, 1))
    assert made.analyse(host.rows).totals.kernel_ns == 300_000
    assert made.analyse(host.rows, everything=True).totals.ops == 6


def test_a_file_cut_in_the_last_submesh_keeps_its_total():
    assert made.analyse(Host().eager(work("abcd", 0, 1)).rows[:-4]).totals.kernel_ns == 400_000


@pytest.mark.parametrize("stages", [("abc", "def"), ("eab", "ab", "ab", "abh")])
def test_a_pipelines_stages_add_up_with_a_warning(stages):
    host = Host().eager({n: dict.fromkeys(names, 100_000) for n, names in enumerate(stages)})
    result = made.analyse(host.rows, everything=True)
    assert result.totals.ops == len("".join(stages))
    assert any("different work" in warning for warning in result.warnings)


@pytest.mark.parametrize("replayed", [False, True])
@pytest.mark.parametrize("turns", [(0, 1), (0, 1, 0, 1)])
def test_a_model_run_on_one_submesh_and_later_on_another_is_not_merged(replayed, turns):
    host = Host()
    for submesh in turns:
        own = work("abc", submesh)
        (host.replay(host.capture(own), 1) if replayed else host.eager(own)).wait()
    assert made.analyse(host.rows, everything=True).totals.ops == 3 * len(turns)


PREFILL, DECODE = made.spell("ABCD", 500_000), made.spell("abcd", 10_000)


@pytest.mark.parametrize(
    "titles",
    [
        ("prefill_start", "prefill_end", "decode_{}_start", "decode_{}_end"),
        ("PREFILL", "PREFILL_END", "DECODE", "DECODE_END"),
        ("start prefill", "end prefill", "start decode step {}", "end decode step {}"),
        ("PrefillBegin", "PrefillEnd", "DecodeBegin{}", "DecodeEnd{}"),
        ("prefill", None, "decode{}", None),
        ("llama_prompt", None, "llama_generate_token_{}", None),
    ],
)
@pytest.mark.parametrize(("rounds", "steps"), [(1, 1), (2, 2), (1, 6)])
def test_the_default_is_one_step_of_decode(cli, titles, rounds, steps):
    def marked(opener, closer, ops, n=0):
        return [signpost(opener.format(n)), *ops, *([signpost(closer.format(n))] if closer else [])]

    decode = [one for n in range(steps) for one in marked(*titles[2:], DECODE, n)]
    trace = made.load(made.eager(*(marked(*titles[:2], PREFILL) + decode) * rounds))
    result = tenspeed.report(trace)
    assert result.totals.kernel_ns == tenspeed.diff(trace, trace).before_ns == 40_000
    _, opener, _, closer = shlex.split(result.scope.advice.partition("give ")[2].rstrip("."))
    prefill = tenspeed.report(trace, start_signpost=opener, end_signpost=closer)
    assert prefill.totals.kernel_ns == 2_000_000


@pytest.mark.parametrize(
    ("text", "taken"),
    [
        ("[prefill] pq [decode] |abc |abc |abc [decode_end]", "abc"),
        ("[prefill] pq [decode] a [layer_0] b [layer_1] c [sample] s", "abc"),
        ("[prefill] pq [decode] [decode_1] ab [decode_2] cd [decode_end]", "cd"),
        ("[start] [prefill] pq [decode] ab [stop] [decode] cd", "ab"),
        ("[prefill] pq [decode_1] abc [decode_2] a", "abc"),
        ("[prefill] pq [decode_1] ababab [decode_2] ababab", "ababab"),
        ("[encoder] ab [decoder] cd [vae_decode] e [attention_decode] f", "abcdef"),
    ],
)
def test_a_step_is_found_among_other_signposts(text, taken):
    assert "".join(made.analyse(made.eager(*made.script(text))).ops["name"]) == taken


def compiled(set_up_ns=400_000):
    marks = "CONST_EVAL_OP", "INPUT_LAYOUT_CONVERSION_OP"
    a, b, c = (one | dict.fromkeys(marks, "false") for one in made.spell("abc"))
    constant = op("x", set_up_ns) | {marks[0]: "true"}
    conversion = op("y", 50_000) | {marks[1]: "TRUE"}
    return made.eager(conversion, a, constant, b, c)


def test_a_compilers_set_up_is_left_out_and_its_time_said(cli, report, as_json):
    found = report(compiled())
    assert [one["id"] for one in found["ops"]] == [3, 5, 6]
    assert (found["totals"]["kernel_ns"], found["totals"]["elapsed_ns"]) == (30_000, 32_000)
    assert "400.0 µs of constants and 50.0 µs of input conversion" in found["scope"]["text"]
    assert report(compiled(), "--all")["totals"]["kernel_ns"] == 480_000
    assert [as_json("op", compiled(), n)["name"] for n in (4, 5)] == ["x", "b"]
    assert as_json("diff", compiled(), compiled(900_000))["verdict"] == "same"


def test_targets_that_count_the_set_up_are_still_met(cli):
    made.write("unmarked.csv", compiled(), drop=("CONST_EVAL_OP", "INPUT_LAYOUT_CONVERSION_OP"))
    cli("baseline", "unmarked.csv", "-o", "targets.json")
    cli("check", made.write("marked.csv", compiled()), "--targets", "targets.json")


def prefetched(ns=43_000):
    run = made.Run()
    for _ in range(2):
        begin = run.eager(op("DramPrefetcherOperation", ns, gap=10**6, SUB_DEVICE_ID=0)).now - ns
        run.now = begin
        run.eager(*(one | {"SUB DEVICE ID": 1} for one in made.spell("abab")))
    return run.rows


def test_the_prefetcher_is_listed_but_in_no_total_share_or_comparison(cli, report, as_json):
    found = report(prefetched())
    assert found["ops"][0]["name"] == "DramPrefetcherOperation"
    totals = [found["totals"][name] for name in ("kernel_ns", "elapsed_ns", "busy_ns")]
    assert totals == [40_000, 44_000, 40_000]
    assert [one["kernel_ns"] for one in found["pass_list"]] == [40_000, 40_000]
    assert [one["percent"] for one in found["groups"]] == [50, 50]
    compared = as_json("diff", prefetched(), prefetched(30_000))
    assert (compared["verdict"], compared["before_ns"]) == ("same", 40_000)


@pytest.mark.parametrize(
    ("name", "passes", "kernel_ns", "all_ns"),
    [
        ("submesh_eager", 1, 1_100_000, 1_100_000),
        ("submesh_replay", 2, 1_100_000, 2_200_000),
        ("xla_prefill_decode", 2, 250_000, 5_000_000),
        ("mlir_const_eval", 1, 250_000, 1_200_000),
        ("prefetcher", 1, 575_000, 575_000),
    ],
)
def test_the_shared_cases_in_every_command(cli, as_json, data, name, passes, kernel_ns, all_ns):
    path = data / "faults/traces" / f"{name}.csv"
    found = as_json("report", path, "--html", "page.html", "--perfetto", "trace.pftrace")
    assert (found["passes"], found["totals"]["kernel_ns"]) == (passes, kernel_ns)
    assert as_json("report", path, "--all")["totals"]["kernel_ns"] == all_ns
    assert as_json("diff", path, path)["before_ns"] == kernel_ns
    cli("baseline", path, "-o", "targets.json")
    cli("check", path, "--targets", "targets.json")
    cli("layers", path)
    cli("op", path, found["ops"][-1]["id"])
    cli("classic", path)
