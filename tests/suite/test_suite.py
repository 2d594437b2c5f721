"""`tenspeed suite`, and the host's set-up."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from conftest import left_running, wait_for
from made import job, registry
from tenspeed import TenspeedError
from tenspeed.suite import host
from tenspeed.suite.registry import JobChoice, read_registry


def statuses(result):
    return {one["name"]: one["status"] for one in result["jobs"]}


@pytest.fixture
def run(as_json, monkeypatch):
    monkeypatch.setenv("STARTED_BY", str(Path.cwd()))

    def run(jobs, *flags, code=1):
        return as_json("suite", "run", registry(*jobs), "--sku", "wh_n150", *flags, code=code)

    return run


def test_every_job_runs_and_none_hides_a_failure(run):
    result = run(
        [
            job("hidden", "false | cat\ntouch merged"),
            job("slow", "(setsid sleep 600 &); echo begun; sleep 600", timeout=0.01),
            job(
                "a/b, c", 'echo "$ARCH_NAME $X {sku} ${sku:-none} {other}"', arch="wh", env={"X": 1}
            ),
            job("elsewhere", "touch elsewhere", sku="bh_p150"),
        ],
        *("-o", "my out"),
    )
    assert statuses(result) == {"hidden": "failed", "slow": "timeout", "a/b, c": "passed"}
    logs = [Path(one["log"]).read_text() for one in result["jobs"]]
    assert logs == ["", "begun\n", "wh 1 wh_n150 none {other}\n"]
    assert (left_running(), [*Path().glob("[me]*[de]")]) == ([], [])
    assert json.loads(Path("my out/suite.json").read_text()) == result
    failures = ElementTree.parse("my out/junit.xml").iter("failure")
    assert [failure.get("type") for failure in failures] == ["failed", "timeout"]


def test_a_job_must_leave_its_report_and_that_must_pass(run):
    Path("old.csv").write_text("from yesterday")
    rate = "AVG DEVICE KERNEL SAMPLES/S"
    header = f"Model, Setting, Batch, {rate}, Lower Threshold {rate}, Upper Threshold {rate}"
    result = run(
        [
            job("good", "echo 1 > wh_n150.txt", report="{sku}.t*"),
            job("stale", "true", report="old.csv"),
            job("empty", "touch empty.csv", report=["empty.csv"]),
            job(
                "slow",
                f"printf '{header}\\nnet, x, 1, 90, 100, 110' > device_perf_net_x_2026_01_01.csv",
                report="device_perf_*",
            ),
        ]
    )
    assert [*statuses(result).values()] == ["passed", "failed", "failed", "failed"]
    assert result["jobs"][0]["reports"] == ["wh_n150.txt"]
    assert "90" in result["jobs"][3]["figures"][0]


def test_a_rerun_runs_only_what_has_not_passed(run):
    jobs = [job("a", "echo >> a"), job("b", "echo >> b; test -e mended")]
    run(jobs)
    Path("mended").touch()
    assert run(jobs, "--rerun", code=0)["passed"]
    assert [Path(name).read_text() for name in "ab"] == ["\n", "\n\n"]


@pytest.mark.parametrize("change", [{"env": {"X": 2}}, {"report": "absent"}, {"arch": "other"}])
def test_a_rerun_keeps_no_pass_of_a_job_that_changed(run, change):
    first = job("a", "test $X$ARCH_NAME = 1wh", env={"X": 1}, arch="wh")
    run([first], code=0)
    assert statuses(run([first | change], "--rerun")) == {"a": "failed"}


def test_a_rerun_of_one_job_keeps_the_others_results(run):
    jobs = [job("a", "true"), job("b", "test -e mended"), job("c", "echo >> c; false")]
    run(jobs)
    Path("mended").touch()
    result = run([*jobs, job("new", "true")], "--rerun", "--name", "b")
    assert statuses(result) == {"a": "passed", "b": "passed", "c": "failed"}
    assert len([*ElementTree.parse("generated/suite/junit.xml").iter("testcase")]) == 3
    assert Path("c").read_text() == "\n"
    jobs[2] = job("c", "true")
    assert statuses(run(jobs, "--rerun", "--name", "b"))["c"] == "skipped"


def start(*jobs, **more):
    words = ["suite", "run", registry(*jobs), "--sku", "wh_n150", "--json"]
    return subprocess.Popen(
        [sys.executable, "-m", "tenspeed", *words], stdout=subprocess.PIPE, **more
    )


@pytest.mark.parametrize(
    ("ending", "code", "reason"),
    [
        (signal.SIGTERM, 143, "the run was stopped by SIGTERM"),
        (signal.SIGKILL, -9, "it did not end"),
    ],
)
def test_a_run_that_is_ended_keeps_what_it_had(run, monkeypatch, ending, code, reason):
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    running = start(
        job("a", "true"), job("b", "echo so far; touch begun; sleep 600"), job("c", "true")
    )
    wait_for(Path("begun").exists)
    running.send_signal(ending)
    printed, saved = running.communicate()[0], Path("generated/suite/suite.json").read_bytes()
    assert (running.returncode, printed) == (code, saved if code > 0 else b"")
    result = json.loads(saved)
    assert ([*statuses(result).values()], result["finished"]) == (
        ["passed", "failed", "skipped"],
        False,
    )
    assert result["jobs"][1]["reason"] == reason
    assert Path(result["jobs"][1]["log"]).read_text().startswith("so far\n")
    wait_for(lambda: not left_running())


def test_a_closed_pipe_drops_no_job_and_hides_no_failure(run):
    running = start(job("a", "echo words"), job("b", "touch ran; false"), stderr=subprocess.STDOUT)
    running.stdout.close()
    assert (running.wait(), Path("ran").exists()) == (1, True)


def test_a_job_may_remove_the_output_folder(run):
    cleaning = "echo before; rm -r generated; sleep 0.3; echo after"
    result = run([job("a", "true"), job("b", cleaning), job("c", "true")], code=0)
    assert Path(result["jobs"][1]["log"]).read_text() == "before\nafter\n"
    assert "Logs were removed" in result["warnings"][0]
    assert json.loads(Path("generated/suite/suite.json").read_text()) == result


def test_a_shard_without_jobs_says_so_and_leaves_the_host_alone(cli):
    words = "suite", "run", registry(job("a", "false")), "--sku", "wh_n150", "--shard", "2/2"
    shown = cli(*words, "--require-mount", "absent", "--repair", "touch repaired")
    assert shown.out == "Nothing ran: there are more shards than jobs\n"
    assert not Path("repaired").exists()


def test_the_sku_table_fills_a_command(run):
    jobs = [job("a", "test {weights-cache-mode} = ro")]
    assert "--sku-config" in run(jobs)["warnings"][0]
    Path("skus.yaml").write_text("skus: {wh_n150: {runs_on: [N150], weights-cache-mode: ro}}")
    assert run(jobs, "--sku-config", "skus.yaml", code=0)["warnings"] == []


def test_a_jobs_own_name_is_no_pattern(run):
    jobs = [job("2*2", "true"), job("2x2", "false")]
    assert statuses(run(jobs, "--name", "2*2", code=0)) == {"2*2": "passed"}


JOBS = [
    job("llama decode", "true", team="llm", model="llama"),
    job("llama prefill", "true", team="llm", model="llama"),
    job("resnet", "true", team="cnn", model="resnet"),
]


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--team", "cnn"], ["resnet"]),
        (["--model", "llama", "--name", "*fill"], ["llama prefill"]),
        (["--shard", "1/2"], ["llama decode", "resnet"]),
    ],
)
def test_selection(run, flags, names):
    assert [*statuses(run(JOBS, *flags, code=0))] == names


def test_settings_reach_a_subcommand(as_json):
    Path("tenspeed.toml").write_text('[suite]\nsku = "wh_n150"\nteam = ["cnn"]\n')
    assert [*statuses(as_json("suite", "run", registry(*JOBS)))] == ["resnet"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["no job has the sku"]),
        ("name: x", ["a list of jobs"]),
        ("- [", ["not usable YAML", "line 1"]),
        ("- {name: b, skus: {wh_n150: {timeout: 1}}}", ["job 'b'", "`cmd`"]),
        ("- {name: b, cmd: ' ', skus: {wh_n150: {timeout: 1}}}", ["job 'b'", "`cmd`", "not empty"]),
        ("- {cmd: x, skus: {wh_n150: {timeout: 1}}}", ["job 2", "`name`"]),
        ("- {name: b, cmd: x, skus: {other: {timeout: soon}}}", ["job 'b' on other", "`timeout`"]),
        ("- {name: b, cmd: x, skus: {wh_n150: {timeout: 0}}}", ["job 'b'", "`timeout`"]),
        ("- {name: b, cmd: x, skus: [wh_n150]}", ["skus of job 'b'"]),
        ("- {name: a, cmd: x, skus: {wh_n150: {timeout: 1}}}", ["job 'a' stands twice"]),
        ("- name: b\n  cmd: x\n  name: c", ["'name' stands twice"]),
        ("- !!python/object/apply:os.getcwd []", ["not usable YAML"]),
        (
            "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            ["which is the limit"],
        ),
    ],
    ids=range(13),
)
def test_a_malformed_suite_is_named_before_anything_runs(cli, text, words):
    first = "- {name: a, cmd: touch ran, skus: {wh_n150: {timeout: 1}}}\n"
    Path("s.yaml").write_text(first + text if text.startswith("- ") and len(text) > 3 else text)
    error = cli("suite", "run", "s.yaml", "--sku", "wh_n150", code=2).err
    assert all(word in error for word in ["s.yaml", *words])
    assert not Path("ran").exists()


def test_a_misspelt_word_is_an_error(cli):
    path = registry(*JOBS)
    assert "Use wh_n150" in cli("suite", "run", path, "--sku", "wh_n15", code=2).err
    assert "'wh_n300'" in cli("suite", "matrix", path, "--sku", "wh_n150,wh_n300", code=2).err
    assert "Use cnn" in cli("suite", "matrix", path, "--team", "cnm", code=2).err


def test_the_matrix_is_tt_metals(cli):
    Path("s.yaml").write_text("""
        - name: Toy
          cmd: run --timeout {limit} --on {sku} ${limit} {unknown}
          since: 2026-01-02
          limit: 1
          skus: {wh_n150: {timeout: 10, limit: 500}, bh_p150: {timeout: 6, limit: null}}
        - {name: Parked, cmd: x}
    """)
    Path("skus.yaml").write_text("""
        skus:
          wh_n150: {runs_on: [N150, in-service], weights-cache-mode: ro}
          bh_p150: {runs_on: [P150], allocation: {hosts: 2}}
    """)
    shown = cli("suite", "matrix", "s.yaml", "--sku-config", "skus.yaml")
    [line] = shown.out.splitlines()
    first, second = json.loads(line)
    assert first == {
        "name": "Toy [wh_n150]",
        "job": "Toy",
        "sku": "wh_n150",
        "timeout": 10,
        "limit": 500,
        "cmd": "run --timeout 500 --on wh_n150 ${limit} {unknown}",
        "since": "2026-01-02",
        "runs_on": ["N150", "in-service"],
        "weights-cache-mode": "ro",
        "multihost": False,
    }
    assert (second["limit"], second["multihost"]) == (1, True)
    assert "'Parked' has no skus" in shown.said
    Path("skus.yaml").write_text("skus: {wh_n150: {runs_on: [N150]}}")
    assert (
        "no SKU 'bh_p150'"
        in cli("suite", "matrix", "s.yaml", "--sku-config", "skus.yaml", code=2).err
    )


ROUTES = """
skus:
  gate: {default_sku: box, merge_queue_sku: queue}
  box: {runs_on: [box], weights-cache-mode: disk, merge_queue_sku: absent}
  queue: {runs_on: [x-exabox-multihost-4], weights-cache-mode: share}
"""


@pytest.mark.parametrize(
    ("event", "sku", "mode"),
    [("", "box", "disk"), ("push", "box", "disk"), ("merge_group", "queue", "share")],
)
def test_a_sku_is_routed_by_the_event(cli, monkeypatch, event, sku, mode):
    Path("skus.yaml").write_text(ROUTES)
    cmd = "echo {sku} {logical_sku} {weights-cache-mode} > seen"
    path = registry(job("a", cmd, sku="gate", **{"weights-cache-mode": "mine"}))
    flags = path, "--sku", "gate", "--sku-config", "skus.yaml"
    [entry] = json.loads(cli("suite", "matrix", *flags, "--event", event).out)
    assert (entry["name"], entry["sku"], entry["logical_sku"]) == (f"a [{sku}]", sku, "gate")
    assert entry["multihost"] == (sku == "queue")
    monkeypatch.setenv("MATRIX_EVENT_NAME", event)
    cli("suite", "run", *flags)
    assert Path("seen").read_text() == f"{sku} gate {mode}\n"


def test_a_route_to_a_sku_that_the_table_lacks(cli):
    Path("skus.yaml").write_text(ROUTES)
    words = "suite", "matrix", registry(job("a", "true", sku="box")), "--sku-config", "skus.yaml"
    assert "logical_sku" not in cli(*words).out
    assert "no SKU 'absent'" in cli(*words, "--event", "merge_group", code=2).said


def test_a_job_with_no_cmd_never_passes_for_having_run(cli):
    idle = {"name": "idle", "skus": {"wh_n150": {"timeout": 1, "tier": 2}}}
    words = "suite", "run", registry(idle, job("a", "true", tier=1)), "--sku", "wh_n150"
    assert "--allow-missing-cmd" in cli(*words, "--tier", 1, code=2).said
    assert "no `cmd` to run for idle" in cli(*words, "--allow-missing-cmd", code=2).said
    assert "Passed: 1 job" in cli(*words, "--allow-missing-cmd", "--tier", 1).out
    cli("suite", "matrix", registry(job("a", " ")), "--allow-missing-cmd", code=2)


def test_registries_of_todays_form(cli, data):
    def matrix(name, *flags):
        cases = data / "faults/history/registry"
        words = cases / f"{name}.yaml", "--sku-config", cases / "skus.yaml", *flags
        return json.loads(cli("suite", "matrix", *words).out)

    routed, plain = matrix("routed")
    assert routed["runs_on"] == ["box-big", "general-pool"]
    assert (routed["cmd"].split()[-1], routed["timeout"], routed["tier"]) == ("local-disk", 12, 1)
    assert plain["cmd"].endswith("--cache none")
    assert [one["multihost"] for one in matrix("multihost")] == [True, True, False]
    served = matrix("no_cmd", "--allow-missing-cmd")
    assert [("cmd" in one, one["server-timeout"]) for one in served] == [(False, 8)] * 2


WORDS = st.sampled_from(["name", "cmd", "skus", "timeout", "env", "report", "x", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.dates() | st.binary(max_size=2) | WORDS,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(WORDS | st.integers(), inner, max_size=3)
    ),
)


@given(change=st.dictionaries(WORDS, VALUES, max_size=2))
def test_any_job_is_read_or_refused(tmp_path_factory, change):
    path = tmp_path_factory.mktemp("any") / "s.yaml"
    path.write_text(yaml.safe_dump([job("a", "true") | change], sort_keys=False))
    try:
        entries, warnings = read_registry(JobChoice(path))
    except TenspeedError as error:
        assert "s.yaml" in str(error)
    else:
        assert warnings or all(one.job.timeout > 0 and one.job.cmd for one in entries)


GOVERNORS = {
    "cpus/cpu0/cpufreq/scaling_governor": "schedutil",
    "cpus/cpu1/cpufreq/scaling_governor": "powersave",
}
WITH_MADE_UP_CPUS = (
    "import pathlib, tenspeed.suite.host as host; host.CPUS = pathlib.Path('cpus'); "
    "from tenspeed.__main__ import run; run()"
)


@pytest.mark.parametrize(
    "ending",
    ["true", "false", signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1],
)
def test_the_governor_is_put_back(run, ending):
    for name, governor in GOVERNORS.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(governor)
    last = ending if isinstance(ending, str) else "sleep 600"
    path = registry(job("a", f"cat cpus/*/*/* > seen; touch begun; {last}"))
    command = [sys.executable, "-c", WITH_MADE_UP_CPUS, "suite", "run", path, "--sku", "wh_n150"]
    running = subprocess.Popen([*command, "--governor"])
    wait_for(Path("begun").exists)
    if not isinstance(ending, str):
        running.send_signal(ending)
    assert running.wait() == (
        {"true": 0, "false": 1}.get(ending) if last == ending else 128 + ending
    )
    assert Path("seen").read_text() == "performance" * 2
    assert {name: Path(name).read_text() for name in GOVERNORS} == GOVERNORS
    assert left_running() == []


def test_a_host_with_no_governor_goes_on(run, monkeypatch):
    monkeypatch.setattr(host, "CPUS", Path("none"))
    assert "no CPU governor" in run(JOBS, "--governor", code=0)["warnings"][0]


def test_requirements_are_checked_first_and_repaired_once(run, monkeypatch):
    monkeypatch.setattr(host, "HUGE_PAGES", Path("pages"))
    Path("mnt").mkdir()
    flags = "--require-mount", "mnt", "--require-hugepages", 2, "--repair"
    result = run(JOBS, *flags, "echo >> tries; echo no such unit >&2; false")
    assert Path("generated/suite/logs/repair.log").read_text() == "no such unit\n"
    assert {*statuses(result).values()} == {"skipped"}
    assert all(
        word in result["jobs"][0]["reason"] for word in ("mnt is", "0 huge", "repair failed")
    )
    for _ in range(2):
        run(JOBS, *flags, "echo >> tries; touch mnt/proof; echo 2 > pages", code=0)
    assert Path("tries").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("hang", "is_reset", "trouble"),
    [
        ("true", True, None),
        ("touch pci/$TT_VISIBLE_DEVICES/dead", False, "tt-smi exited with 1"),
        ("rm -r pci/$TT_VISIBLE_DEVICES", False, "no longer on the PCI bus"),
        ("touch pci/$TT_VISIBLE_DEVICES/fragile", True, "did not come back"),
    ],
)
def test_only_the_chosen_card_is_reset_after_a_timeout(run, cards, hang, is_reset, trouble):
    Path("resets").touch()
    jobs = job("a", "false"), job("b", f"{hang}; sleep 600", timeout=0.02), job("c", "true")
    result = run(jobs, "--card", cards[1], "--reset-after-hang")
    assert [*statuses(result).values()] == ["failed", "timeout", "skipped" if trouble else "passed"]
    assert Path("resets").read_text().split() == [cards[1]] * is_reset
    assert (trouble or "ended after") in result["jobs"][1]["reason"]


def test_a_card_that_the_machine_lacks_is_refused_before_any_test(cli, cards):
    suite = "suite", "run", registry(job("a", "touch ran")), "--sku", "wh_n150"
    for words in (suite, ("sweep", "--builtin")):
        said = cli(*words, "--card", "0000:0c:00.0", "--reset-after-hang", code=2).said
        assert f"no such card to reset. Give one of {cards[0]}, {cards[1]}." in said
    assert not Path("ran").exists()
