"""Slack, against a server on loopback that holds it to Slack's rules; and GitHub Actions."""

import json
import os
import re
import shlex
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

import made
from conftest import wait_for
from made import job, registry, spell
from servers import SECRET, breaks_the_rules, mail_server
from tenspeed import compat
from tenspeed.output import mail, slack

TENSPEED = shlex.join([sys.executable, "-m", "tenspeed"])


@pytest.fixture
def actions(cli, monkeypatch):
    known = {"ACTIONS": "true", "REPOSITORY": "made/up", "RUN_ID": "7", "SHA": "abcdef123456"}
    files = {"STEP_SUMMARY": Path("summary.md").absolute(), "OUTPUT": Path("output").absolute()}
    for name, value in (known | files).items():
        monkeypatch.setenv(f"GITHUB_{name}", str(value))


def suite(cli, *jobs, code=1):
    return cli("suite", "run", registry(*jobs), "--sku", "wh_n150", code=code)


def gate():
    """A command that checks a run in which the op `<b>` is twice as slow."""
    for name, ns in (("good.csv", 1000), ("bad.csv", 2000)):
        made.write(name, made.eager(*spell("xyz"), made.op("<b>", ns)))
    return f"{TENSPEED} baseline good.csv -o t.json; {TENSPEED} check bad.csv --targets t.json"


def test_one_message_has_the_owners_figures_and_links(cli, server, actions):
    shown = suite(
        cli,
        job("gate", gate(), owner_id="U01AA"),
        job("a & <!channel>", "env; echo 'PCC <0.9'; exit 3", owner_id="S02BB"),
        job("fine", "true", owner_id="U03CC"),
    )
    [text] = server.texts
    for words in (
        "<@U01AA> <!subteam^S02BB>\n",
        "<https://github.com/made/up/actions/runs/7|",
        "/commit/abcdef123456|",
        "model &lt;b&gt;_0: kernel_duration slower, 2.00 µs, target 1.00 µs",
        "a &amp; &lt;!channel&gt;: it exited with 3",
        "PCC &lt;0.9",
    ):
        assert words in text
    written = "".join(path.read_text() for path in Path().rglob("*") if path.is_file())
    assert SECRET not in shown.said + written + text


def test_a_miss_in_a_report_that_the_job_does_not_name_is_told(cli, server, monkeypatch):
    rate = "AVG DEVICE KERNEL SAMPLES/S"
    table = f"Model, Setting, Batch, {rate}, Lower Threshold {rate}\\nnet, x, 1, 90, 100"
    jobs = [
        job("slow", f"printf '{table}' > device_perf_net_x_2026_01_01.csv", owner_id="U01AA"),
        job("empty", "touch perf_net_x_2026_01_01.csv", owner_id="U02BB"),
        job("next", "true", owner_id="U03CC"),
    ]
    suite(cli, *jobs)
    [text] = server.texts
    assert "\n<@U01AA> <@U02BB>\n" in text
    assert "too slow: 90, allowed from 100" in text
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")  # where it may be a neighbour's
    suite(cli, *jobs, code=0)


def test_a_stopped_run_is_told_to_the_owner_of_the_job_that_ran(cli, server, actions):
    jobs = job("a", "touch begun; sleep 600", owner_id="U01AA"), job("b", "true", owner_id="U02BB")
    running = subprocess.Popen(
        [*shlex.split(TENSPEED), "suite", "run", registry(*jobs), "--sku=wh_n150"]
    )
    wait_for(Path("begun").exists)
    running.terminate()
    assert running.wait() == 143
    [text] = server.texts
    assert "\n<@U01AA>\n" in text
    assert "a: the run was stopped by SIGTERM" in text
    assert Path("output").read_text().startswith("passed=false\n")


def test_a_repair_does_not_get_the_webhook(cli, server):
    flags = "--sku", "wh_n150", "--require-mount", "absent", "--repair", "env"
    cli("suite", "run", registry(job("a", "true", owner_id="U01AA")), *flags, code=1)
    logged = Path("generated/suite/logs/repair.log").read_text()
    assert ("PATH=" in logged, SECRET in logged) == (True, False)
    assert "<@U01AA>" in server.texts[0]


def test_a_pass_is_not_told(cli, server):
    suite(cli, job("fine", "true"), code=0)
    assert server.tries == 0


@pytest.mark.parametrize(
    ("answers", "tries", "warning"),
    [
        ([(429, "rate_limited")], 2, None),
        ([(500, SECRET)] * 3, 3, "it answered 500. Check"),
        ([(410, "channel_is_archived")], 1, "410 channel_is_archived"),
        ([(302, "")], 1, "302, a redirect"),
    ],
)
def test_only_what_may_pass_is_tried_again(cli, server, answers, tries, warning):
    server.answers = [*answers]
    shown = suite(cli, job("a", "false"))
    assert (server.tries, len(server.texts)) == (tries, not warning)
    assert "Failed: 1 failed" in shown.out
    assert (warning or "") in shown.said
    assert SECRET not in shown.said


@pytest.mark.parametrize("has_certificate", [True, False])
def test_a_relay_with_no_login_gets_tls_if_that_works_and_the_mail_anyway(
    monkeypatch, has_certificate
):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    if has_certificate:  # that nobody trusts, and for another name
        trustme.CA().issue_cert("relay.example.com").configure_cert(tls)
    with mail_server(tls_context=tls) as relay:
        monkeypatch.setenv("TENSPEED_SMTP_URL", f"smtp://127.0.0.1:{relay.port}")
        assert mail.send("a@example.com", "b@example.com", "Slower", "By 5%") is None
    assert relay.encrypted == [has_certificate]


def test_slack_being_down_changes_nothing(cli, server, monkeypatch):
    server.shutdown()
    server.server_close()
    monkeypatch.setattr("time.sleep", lambda _: None)
    for url in (os.environ["SLACK_WEBHOOK_URL"], SECRET):
        monkeypatch.setenv("SLACK_WEBHOOK_URL", url)
        said = suite(cli, job("a", "false")).said
        assert "Failed: 1 failed" in said
        assert "cannot be reached" in said
        assert SECRET not in said


NASTY = st.text("&<>`@\n!|a", max_size=5).flatmap(
    lambda t: st.integers(1, 400).map(lambda n: t * n)
)


@given(
    NASTY, st.lists(NASTY, max_size=60), st.lists(st.tuples(NASTY, st.lists(NASTY)), max_size=30)
)
def test_any_message_keeps_the_rules(title, owners, items):
    items = [slack.Item(*item) for item in items]
    text = slack.message(f"x{title}", ["U01AA", *owners], {f"x{title}": "https://a/b c"}, items)
    assert not breaks_the_rules(text)
    assert "<@U01AA>" in text


def test_a_job_cannot_issue_workflow_commands(cli, actions):
    shouts = (
        r"printf '::add-mask::x\n  ::stop-commands::y\r::warning::z%%0A ##[error]|<img>\n'; false"
    )
    shown = suite(cli, job("::notice::a\n::debug::b", shouts))
    lines = (shown.out + shown.err).splitlines()
    [command] = [line for line in lines if line.strip().startswith("::") or "##[" in line]
    assert command.startswith("::error title=tenspeed suite::")
    assert "z%250A ## [error]" in command
    assert "| `::warning::z%0A ##[error]\\|<img>` |" in Path("summary.md").read_text()
    assert Path("output").read_text() == "passed=false\nfolder=generated/suite\nreport=\n"
    assert "##[" not in cli("suite", "run", "suite.yaml", "--sku", "wh_n150", "--json", code=1).said


def test_githubs_limits_are_kept(cli, actions):
    Path("summary.md").write_text("x" * (2**20 - 300))
    shown = suite(cli, *(job(f"job {n}", "false") for n in range(12)))
    annotations = [line for line in shown.out.splitlines() if line.startswith("::error")]
    assert (len(annotations), annotations[-1][-10:]) == (10, "and 3 more")
    assert Path("summary.md").stat().st_size <= 2**20
    assert "Failed: 12 failed" in Path("summary.md").read_text()
    many = registry(*(job(f"job {n}", "x" * 2000) for n in range(257)))
    said = cli("suite", "matrix", many).err
    assert "256 jobs" in said
    assert "matrix=" not in Path("output").read_text()


def test_the_other_commands_report_to_github(cli, actions, as_json):
    gate()
    cli("baseline", "good.csv", "-o", "t.json")
    assert (
        "::error title=tenspeed check::model <b>_0"
        in cli("check", "bad.csv", "--targets", "t.json", code=1).out
    )
    as_json("check", "bad.csv", "--targets", "t.json", code=1)  # is still only JSON
    cli("diff", "good.csv", "bad.csv")
    Path("night.json").write_text(json.dumps(made.night({"test_a": [1]})))
    cli("merge", "night.json")
    matrix = cli("suite", "matrix", registry(job("a", "true"))).out
    titles = re.findall("### (\\w+)", Path("summary.md").read_text())
    assert titles == ["Failed", "Failed", "Slower", "1"]
    outputs = dict(line.split("=", 1) for line in Path("output").read_text().splitlines())
    assert (outputs["passed"], outputs["verdict"], outputs["matrix"]) == (
        "true",
        "slower",
        matrix.strip(),
    )
    assert Path(outputs["report"]).is_file()


@pytest.mark.parametrize("words", ["merge", "suite run --sku x", "suite matrix"])
def test_unusable_input_is_annotated_and_is_no_pass(cli, actions, words):
    shown = cli(*words.split(), "device_perf_*.csv", code=2)
    assert re.match(r"::error title=tenspeed \w+::device_perf_\*.csv: cannot read", shown.err)
    assert Path("output").read_text() == "passed=false\n"


def test_the_output_names_both_merged_reports(cli, actions):
    compat.prep_perf_report("toy", 8, 12.5, 0.0213, 15, 0.022, "bf16")
    compat.prep_device_perf_report("toy", 8, {"AVG DEVICE KERNEL SAMPLES/S": 800}, {}, "bf16")
    cli("merge", ".")
    names = re.search(r"^report<<(\w+)\n(.*)\n\1\n", Path("output").read_text(), re.M | re.S)[2]
    assert {*names.split("\n")} == {*map(str, Path().glob("Models_*"))}
