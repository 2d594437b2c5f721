"""`history alert` and `triage`, with Slack and mail on loopback."""

import json
import ssl
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

import made
from conftest import PASSWORD
from made import commit, nights
from servers import SECRET, mail_server, slack_server
from tenspeed.alerts import send as job
from tenspeed.cli import alert as command


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(job, "_SLACK_PACE_S", 0)


@pytest.fixture
def until_today(cli):
    def run(levels, days=30, folder="daily", db="tenspeed.db", **more):
        start = datetime.now(timezone.utc) - timedelta(days - 0.9)
        cli("history", "import", nights(folder, levels, days, start=start, **more), "--db", db)

    return run


@pytest.fixture
def replay(cli, as_json, server, monkeypatch):
    """Imports and alerts night by night, from the tenth. Gives each message's night and title."""

    def run(levels, days, folders=("daily",)):
        told = []
        for day in range(10, days):

            class Then(datetime):
                now = staticmethod(lambda _, day=day: made.NEW_YEAR + timedelta(day, hours=13))

            monkeypatch.setattr(command, "datetime", Then)
            cli("history", "import", *(nights(folder, levels, day + 1) for folder in folders))
            told += [(day, m["title"]) for m in as_json("history", "alert")["messages"]]
        assert len(server.texts) == len(told)
        return told

    return run


def slower(*tests, at=25, by=1.5):
    return lambda day: {"test_steady": 500} | dict.fromkeys(tests, 1000 * (by if day >= at else 1))


def settings(text):
    Path("tenspeed.toml").write_text(text)


def starts(told):
    return [(day, " ".join(title.split()[:2])) for day, title in told]


def test_one_message_with_all_that_is_needed_and_no_second(until_today, cli, server, db):
    until_today(slower("test_exp", "test_log"), db=db)
    settings("""[alerts]
        bisect = "--build make -- pytest ops.py"
        owners = [{name = "Unary", tests = ["e*"], slack = "U123"}, {name = "Other", tests = ["x"]}]
    """)
    shown = cli("history", "alert", "--db", db, "--dry-run").out
    assert (server.texts, "Would send 1 message" in shown) == ([], True)
    for _ in range(2):
        cli("history", "alert", "--db", db)
    [text] = server.texts
    for part in (
        "test_log: 50.",
        "Owner: Unary\n",
        f"tt-metal/compare/{commit(24)}...{commit(25)}",
        f"tenspeed bisect --good {commit(24)} --bad {commit(25)} --test test_",
        " --build make -- pytest ops.py",
    ):
        assert part in text
        assert part in shown
    assert "<@U123>" in text


def test_what_is_told_and_when(replay):
    def levels(day):
        return {
            "test_jump": 2000 if 11 <= day < 20 else 1000,
            "test_step": 1150 if day >= 14 else 1000,
            "test_slight": 1050 if 13 <= day < 18 else 1000,
            "test_faster": 500 if day >= 15 else 1000,
            "test_spike": 3000 if day == 17 else 1000,
            "test_blip": None if day in (12, 13) else 1000,
            "test_broken": None if 19 <= day < 23 else 1000,
        }

    assert starts(replay(levels, 26, ["daily", "workflow/p100a/small"])) == [
        (11, "Provisional: test_jump"),
        (16, "test_step slower"),
        (17, "Provisional: test_spike"),
        (18, "Taken back"),
        (21, "test_broken began"),
        (22, "Recovered on"),
        (23, "Recovered on"),
    ]


@pytest.mark.parametrize("before", [(1.3, 1), (1.3,)])
def test_a_spike_does_not_hide_the_larger_step_after_it(replay, before):
    levels = dict(enumerate(before, 12))
    told = replay(lambda day: {"test_exp": 1000 * levels.get(day, 1 if day < 12 else 3)}, 19)
    sizes = [title.split("by ")[1].split("%")[0] for _, title in told if "Taken back" not in title]
    assert [round(float(size), -1) for size in sizes] == [30, 200]


def test_runs_that_are_set_aside_are_no_missing_nights(until_today, cli, as_json):
    until_today(slower())
    for day in (20, 28, 29):
        cli("history", "triage", commit(day), "aside")
    assert as_json("history", "changes")["events"] == []


def test_many_slight_slowdowns_an_outage_and_missing_nights(replay):
    def levels(day):
        tests = {f"test_{n}": 1030 if day >= 12 else 1000 for n in range(20)}
        return dict.fromkeys(tests) if day in (16, 17) else None if day in (18, 21, 22) else tests

    told = replay(levels, 26, ["daily", "workflow/p100a/small"])
    assert starts(told) == [(14, "20 tests"), (16, "Nothing was"), (21, "1 night")]


def test_a_year_of_history_is_not_a_year_of_alerts(until_today, as_json, server):
    until_today(lambda day: {f"test_{n}": 1000 + 500 * (day >= 30 * n) for n in range(1, 13)}, 365)
    assert [m["title"][:7] for m in as_json("history", "alert")["messages"]] == ["test_12"]


def test_subscriptions(until_today, cli, mailbox, monkeypatch):
    until_today(slower("test_a", by=1.07))
    until_today(slower("test_b", at=22, by=0.5), folder="workflow/p100a/small")
    until_today(slower("test_c[x]", at=20), folder="workflow/p100a/large")
    settings("""[alerts]
        sender = "nightly@example.com"
        owners = [{name = "C", tests = ["test_c[x]"], mail = "owner@example.com"}]
        subscriptions = [
            {mail = "keen@example.com", percent = 5, testbeds = ["n150/*"]},
            {mail = "glad@example.com", direction = "faster"},
            {mail = "calm@example.com", percent = 60},
            {mail = "owner@example.com", testbeds = ["p100a/large"]},
            {webhook = "SLACK_WEBHOOK_URL_OPS", tests = ["c*"]},
        ]
    """)
    with slack_server() as ops:
        monkeypatch.setenv("SLACK_WEBHOOK_URL_OPS", ops.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        cli("history", "alert")
    assert [text.split()[0] for text in ops.texts] == ["test_c[x]"]
    assert "--test 'test_c[x]' --shape 1,1,1024,1024" in ops.texts[0]
    assert sorted((to, mail["From"], mail["Subject"].split()[1]) for to, mail in mailbox.mails) == [
        (f"{name}@example.com", "nightly@example.com", test)
        for name, test in (("glad", "test_b"), ("keen", "test_a"), ("owner", "test_c[x]"))
    ]


def test_a_failed_delivery_is_tried_again_alone(until_today, cli, server, mailbox, db):
    until_today(slower("test_a"), db=db)
    settings('alerts.subscriptions = [{mail = "a@example.com"}, {mail = "b@example.com"}]')
    mailbox.refused, server.answers = {"b@example.com"}, [(404, "channel_not_found")]
    said = cli("history", "alert", "--db", db, code=1).said
    assert ("451" in said, "channel_not_found" in said, SECRET in said) == (True, True, False)
    mailbox.refused = set()
    assert "Sent 2 messages" in cli("history", "alert", "--db", db).said
    assert [to for to, _ in mailbox.mails] == ["a@example.com", "b@example.com"]
    assert len(server.texts) == 1
    assert db.startswith(("postgres", "git+")) or SECRET.encode() not in Path(db).read_bytes()


def test_several_at_once_send_one(until_today, server, db):
    until_today(slower("test_a"), db=db)
    words = [sys.executable, "-m", "tenspeed", "history", "alert", "--db", db]
    assert [one.wait() for one in [subprocess.Popen(words) for _ in range(3)]] == [0, 0, 0]
    assert len(server.texts) == 1


def test_names_stay_text(until_today, cli, server, mailbox):
    name = "a\r\nBcc: x@example.com =?utf-8?q?=0A?= <!channel> `;id;` é"
    until_today(slower(name))
    settings('alerts.subscriptions = [{mail = "a@example.com"}]')
    cli("history", "alert")
    [(_, mail)] = mailbox.mails
    assert (mail["Bcc"], "Bcc: x@example.com = ?utf-8" in mail["Subject"]) == (None, True)
    assert "&lt;!channel&gt;" in server.texts[0]
    assert "tenspeed bisect --event " in mail.get_content()


def test_a_mail_password_goes_only_over_tls_and_is_never_printed(
    until_today, cli, mailbox, monkeypatch
):
    until_today(slower("test_a"))
    settings('alerts.subscriptions = [{mail = "a@example.com"}]')
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("ca.pem")

    def login(*given):
        return AuthResult(success=given[-1].password == PASSWORD.encode(), handled=False)

    def alert(port, password=PASSWORD, code=1):
        monkeypatch.setenv("TENSPEED_SMTP_URL", f"smtp://me:{password}@127.0.0.1:{port}")
        said = cli("history", "alert", code=code).said
        assert PASSWORD not in said
        return said

    with mail_server(tls_context=tls, authenticator=login) as secure:
        assert "no login over TLS" in alert(mailbox.port)
        assert "not trusted" in alert(secure.port)
        monkeypatch.setenv("SSL_CERT_FILE", str(Path("ca.pem").absolute()))
        assert "535" in alert(secure.port, f"{PASSWORD}x")
        alert(secure.port, code=0)
    assert (len(secure.mails), mailbox.mails) == (1, [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "nobody to tell"),
        ("alerts.owner = []", "unknown field `owner`"),
        ("alerts.subscriptions = [{percent = 5}]", "needs `mail` or `webhook`"),
        ('alerts.subscriptions = [{mail = "a@b\\nBcc: c@d"}]', "alerts.subscriptions[0].mail"),
        (f'alerts.subscriptions = [{{webhook = "http://127.0.0.1/{SECRET}"}}]', "SLACK_WEBHOOK"),
    ],
)
def test_wrong_settings(cli, text, words):
    settings(text)
    said = cli("history", "alert", code=2).said
    assert (words in said, SECRET in said) == (True, False)


def test_marks(until_today, cli, as_json, server, db):
    def state(*words):
        if words:
            cli("history", "triage", name, *words, "--db", db)
        event = as_json("history", "changes", "--db", db)["events"][0]
        return event["open"], event["fixed"], event["mark"] and event["mark"]["word"]

    until_today(slower("test_a"), db=db)
    name = as_json("history", "changes", "--db", db)["events"][0]["id"]
    assert state("noise", "--note", "It's; --") == (False, False, "noise")
    assert state("acknowledged", "--link", "https://example.com/1") == (True, False, "acknowledged")
    assert "It's; --: https://example.com/1" in cli("history", "changes", "--db", db).said
    assert as_json("history", "alert", "--db", db)["messages"] == []
    assert state("new") == (True, False, None)
    assert state("expected") == (False, False, "expected")
    later = {"start": datetime.now(timezone.utc) - timedelta(30), "first": 30}
    cli("history", "import", nights("more/daily", slower("test_a", by=1), 34, **later), "--db", db)
    assert state() == (False, True, "expected")
    assert "No event" in cli("history", "triage", "00000000", "noise", "--db", db, code=2).err
    cli("history", "triage", name, "noise", "--link", "javascript:x", "--db", db, code=2)


def test_a_run_set_aside_stays_so_and_can_come_back(cli, as_json, db):
    def kinds():
        return [
            e["kind"] for e in as_json("history", "changes", "--db", db)["events"] if e["changes"]
        ]

    cli("history", "import", nights("daily", slower("test_a", at=19), 20), "--db", db)
    assert kinds() == ["jump"]
    cli("history", "triage", "2026-01-20", "aside", "--note", "hot day", "--db", db)
    fuller = json.loads(Path("daily/19.json").read_text())
    fuller["results"][0]["runs"].append(500)
    Path("daily/19.json").write_text(json.dumps(fuller))
    assert as_json("history", "import", "daily", "--db", db)["replaced"] == 1
    assert kinds() == []
    assert "hot day" in cli("history", "changes", "--db", db).said
    cli("history", "triage", commit(19)[:8], "restored", "--db", db)
    assert kinds() == ["jump"]
    assert "no run" in cli("history", "triage", "2026", "aside", "--db", db, code=2).err
