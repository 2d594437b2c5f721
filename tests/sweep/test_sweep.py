"""`tenspeed sweep` under the real launcher."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import made
from conftest import left_running, wait_for
from tenspeed.sweep import dispatch


def final(folder="."):
    [path] = Path(folder).glob("eltwise_perf_results_*_final.json")
    return json.loads(path.read_text())


def runs(result):
    return {one["test_name"]: one["runs"] for one in result["results"]}


def lines(name):
    return Path(name).read_text().splitlines()


def commit():
    made.git("init")
    made.git("commit", "--allow-empty", "-m", "made up")
    return made.git("rev-parse", "HEAD")


def test_258_tests_give_the_planted_figures_in_nine_launches(rig, cli):
    tests = """
        @pytest.fixture(autouse=True)
        def set_up():
            run(999_999)
            yield
            run(999_999)

        @pytest.mark.parametrize("n", range(258))
        def test_op(n):
            note(f"{n}.calls", os.getpid())
            run(1000 + n, len(open(f"{n}.calls").readlines()))
    """
    head = commit()
    flags = "-o", "my results", "--timezone", "Asia/Kolkata", "--shape", "64x32"
    shown = cli("sweep", rig("test_ops.py", tests), *flags)
    result = final("my results")
    assert runs(result) == {f"test_op[{n}]": [1001 + n, 1002 + n, 1003 + n] for n in range(258)}
    assert len({pid for n in range(258) for pid in lines(f"{n}.calls")}) == 9
    first, about = result["results"][0], result["metadata"]
    assert first["operation_name"] == "op[0]"
    assert (first["average_duration_ns"], first["std_deviation_ns"]) == (1002, 1)
    assert (about["total_tests"], about["git_commit_id"], about["rerun_mode"]) == (258, head, False)
    assert (about["board"], about["shape"], about["method"]) == ("n150", "64,32", "batched")
    assert about["versions"]["ttnn"] == "0.81.1"
    assert about["measurement_date"].endswith("+05:30")
    assert sorted(path.suffix for path in Path("my results").iterdir()) == [".csv", ".json"]
    assert made.read(next(Path("my results").glob("*.csv")))[257]["max_duration_ns"] == "1260.0"
    assert "86 of 774 test runs, 1 launch done, about" in shown.err


def test_a_bad_test_costs_only_itself(rig, cli):
    tests = """
        @pytest.mark.parametrize("x", ["size: 1, dram", "a'b\\"c", "$(touch no)`;|", "a::b é"])
        def test_odd(x): run(len(x))
        def test_fails(): run(5); assert 1 == 2, "PCC too low"
        def test_idle(): pass
        def test_skips(): pytest.skip("no such dtype")
        def test_crashes(): card._dispatch(card.op("Half", 1)); os.kill(os.getpid(), signal.SIGSEGV)
        class TestA:
            def test_twin(self): run(10)
        def test_hangs():
            note("hangs")
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            time.sleep(600)
        class TestB:
            def test_twin(self): run(20)
        def test_left_out(): run(1)
    """
    flags = "--repeat", 2, "--timeout", 3, "--exclude", "left_*", "--", "-x"
    shown = cli("sweep", rig("test_a.py", tests), *flags, code=1)
    result = final()
    assert runs(result) == {
        "test_odd[size: 1, dram]": [13, 13],
        "test_odd[a'b\"c]": [5, 5],
        "test_odd[$(touch no)`;|]": [14, 14],
        "test_odd[a::b \\xe9]": [6, 6],
        "test_a.py::TestA::test_twin": [10, 10],
        "test_a.py::TestB::test_twin": [20, 20],
    }
    about = result["metadata"]
    reasons = {
        "test_fails": "PCC too low",
        "test_idle": "no device op",
        "test_crashes": "Segmentation fault",
        "test_hangs": "timed out after 3 s",
    }
    assert sorted(about["failed_test_names"]) == sorted(reasons)
    assert all(why in about["failures"][name] for name, why in reasons.items())
    assert "no such dtype" in about["skipped"]["test_skips"]
    assert "6 tests measured, 4 failed, 1 skipped" in shown.out
    assert (len(lines("hangs")), left_running()) == (1, [])


def test_a_test_that_passes_but_spoils_the_report_is_found(rig, cli):
    tests = """
        def test_a(): run(1)
        def test_b(): run(2); card._dispatch(card.op("Half", 1))
    """
    cli("sweep", rig("test_a.py", tests), "--repeat", 1, "--op-support-count", 10**8, code=1)
    assert runs(final()) == {"test_a": [1]}
    assert "gave no report" in final()["metadata"]["failures"]["test_b"]


def test_a_killed_sweep_goes_on_where_it_was(rig, cli):
    tests = """
        def test_a(): note("calls", "a"); run(len(open("calls").readlines()))
        def test_b():
            note("calls", "b")
            if len(open("calls").readlines()) == 4:
                time.sleep(600)
            run(7)
    """
    commit()
    args = ["sweep", rig("test_a.py", tests), "--repeat", "2"]
    running = subprocess.Popen([sys.executable, "-m", "tenspeed", *args])
    wait_for(lambda: Path("calls").exists() and len(lines("calls")) == 4)
    running.kill()
    running.wait()
    wait_for(lambda: not left_running(), 30)
    assert "Unfinished: test_a, test_b" in cli("merge", ".", "-o", "merged", code=1).said

    cli(*args, "--rerun")
    assert runs(final()) == {"test_a": [1, 5], "test_b": [7, 7]}
    assert (final()["metadata"]["rerun_mode"], [*Path().glob("*partial*")]) == (True, [])

    head = commit()
    done = json.loads(cli(*args, "--rerun", "--repeat", 1, "--json").out)
    assert (runs(done), done["metadata"]["git_commit_id"]) == ({"test_a": [7], "test_b": [7]}, head)
    assert "another commit" in done["warnings"][0]


def test_a_rerun_of_the_nightly_scripts_file_measures_only_what_failed(rig, cli):
    old = made.night({"test_a": [5.0]}, failed=["test_b"], git_commit_id="unknown")
    Path("eltwise_perf_results_20260101_000000_final.json").write_text(json.dumps(old))
    rig("test_a.py", "def test_a(): run(1)\ndef test_b(): run(2)")
    cli("sweep", "test_a.py", "--repeat", 1, "--rerun", "--isolate")
    assert runs(final()) == {"test_a": [5], "test_b": [2]}
    assert (final()["metadata"]["failed_tests"], final()["metadata"]["method"]) == (0, "isolated")


def test_cards_work_at_once_and_only_the_hung_one_is_reset(rig, cli, cards):
    tests = """
        def meet(name):
            note("cards", " ".join(os.environ[v] for v in ("TT_METAL_CACHE", "TRACY_PORT")))
            note(name, os.environ["TT_VISIBLE_DEVICES"])
            while len(open("cards").readlines()) < 2:
                time.sleep(0.05)
        def test_a(): meet("a"); run(1)
        def test_b(): meet("b"); time.sleep(600)
    """
    flags = "--card", "0000:0a:00.0", "--card", "0000:0B:00.0", "--reset-after-hang"
    cli("sweep", rig("test_a.py", tests), *flags, "--repeat", 1, "--timeout", 8, code=1)
    assert sorted(lines("a") + lines("b")) == ["0000:0a:00.0", "0000:0b:00.0"]
    assert lines("resets") == lines("b")
    assert len({word for line in lines("cards") for word in line.split()}) == 4
    assert final()["results"][0]["cards"] == lines("a")


def test_a_card_on_which_nothing_works_is_given_up(rig, cli, monkeypatch):
    monkeypatch.setattr(dispatch, "_SUSPECT_LAUNCHES", 1)
    tests = "def test_a(): time.sleep(600)\ndef test_b(): run(1)"
    args = "sweep", rig("test_a.py", tests), "--timeout", 1, "--repeat", 1
    assert "Gave up" in cli(*args, code=1).said
    assert final()["metadata"]["unfinished"] == ["test_b"]
    cli(*args, "--rerun", "--isolate", code=1)
    assert runs(final()) == {"test_b": [1]}


def test_trouble_outside_a_tests_call_costs_no_other_test(rig, cli):
    profiled = 'if os.environ.get("TT_METAL_DEVICE_PROFILER"): {}\ndef test_{}(): run(1)'
    rig("test_a.py", profiled.format("os.abort()", "aborts"))
    rig("test_b.py", profiled.format("raise OSError('no tracy')", "raises"))
    tests = """
        import threading
        @pytest.fixture
        def untidy(): yield; raise OSError("cannot close")
        def test_good(untidy): run(5); threading.Thread(target=time.sleep, args=[600]).start()
    """
    cli("sweep", ".", rig("test_c.py", tests), "--repeat", 1, "--timeout", 2, code=1)
    failures = final()["metadata"]["failures"]
    assert runs(final()) == {"test_good": [5]}
    for name, why in (("aborts", "Aborted"), ("raises", "no tracy"), ("good", "cannot close")):
        assert why in failures[f"test_{name}"]


def test_a_rerun_knows_a_test_by_more_than_its_name(rig, cli):
    for name, ns in (("a", 100), ("b", 900)):
        cli("sweep", rig(f"test_{name}.py", f"def test_x(): run({ns})"), "--repeat", 1, "--rerun")
        assert runs(final()) == {"test_x": [ns]}


def test_ctrl_c_stops_a_sweep(rig):
    rig("test_a.py", "def test_a(): note('begun'); time.sleep(600)")
    running = subprocess.Popen([sys.executable, "-m", "tenspeed", "sweep", "test_a.py"])
    wait_for(Path("begun").exists)
    running.send_signal(signal.SIGINT)
    assert (running.wait(60), left_running()) == (130, [])


def test_shards_merge_into_the_whole(rig, cli):
    rig("test_a.py", "@pytest.mark.parametrize('n', [1, 2])\ndef test_a(n): run(n)")
    for index in (1, 2, 3):  # the third is empty
        cli("sweep", "test_a.py", "--repeat", 1, "--shard", f"{index}/3", "-o", "shards")
    cli("merge", "shards")
    assert runs(final()) == {"test_a[1]": [1], "test_a[2]": [2]}


def test_the_builtin_suite_is_chosen_from_by_op(rig, cli):
    listed = cli("sweep", "--builtin", "exp", "log1*", "--exclude", "*_bw", "--list").out
    assert listed.split() == ["test_exp", "test_log10", "test_log1p"]


@pytest.mark.parametrize(
    ("text", "words"),
    [("import no_such_module", "No module named 'no_such_module'"), ("", "finds no tests")],
)
def test_nothing_to_measure(rig, cli, text, words):
    assert words in cli("sweep", rig("test_a.py", text), "-o", "out", code=2).err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("t.py --shard 0/2", "I from 1 to N"),
        ("t.py --shard 3/2", "I from 1 to N"),
        ("t.py --card 0", "full PCI address"),
        ("t.py --reset-after-hang", "Give --card"),
        ("t.py --timezone Mars/Olympus", "no time zone"),
        ("t.py --shape 32", "no shape"),
        ("t.py --balance x.json", "Give --shard"),
        ("t.py", "cannot run without ttnn"),
        ("", "No tests were named"),
    ],
)
def test_wrong_requests_are_refused_at_once(cli, flags, words):
    assert words in cli("sweep", "--python", sys.executable, *flags.split(), code=2).err
