"""The comment on a pull request, against a server on loopback that follows GitHub's API."""

import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import made
from servers import APP_TOKEN, FORK_TOKEN, JOB_TOKEN, OWN_TOKEN, github_server
from tenspeed.output import github_comment


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr("time.sleep", waited.append)
    return waited


@pytest.fixture
def diff(cli, hub, waits):
    for name, ns in (("good.csv", 1000), ("bad.csv", 2000)):
        made.write(name, made.eager(*made.spell("xyz"), made.op("@ada <b>", ns)))

    def run(after="bad.csv", name="decode", code=0):
        shown = cli("diff", "good.csv", after, "--comment", name, code=code)
        assert "s3cr3t" not in shown.said + hub.summary.read_text()
        return shown

    return run


def titles(hub):
    return [comment["body"].split("### ")[1].split()[0] for comment in hub.comments]


@pytest.mark.parametrize("token", [JOB_TOKEN, OWN_TOKEN, APP_TOKEN])
def test_one_comment_is_kept_up_to_date(diff, hub, monkeypatch, token):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    diff()
    [first] = hub.comments
    assert titles(hub) == ["Slower"]
    assert hub.summary.read_text().strip() in first["body"]
    assert "decode, at abcdef12, [The run](https://github.com/made/up/actions/runs/9)" in str(first)
    diff("good.csv")
    assert titles(hub) == ["The"]
    assert (hub.comments == [first]) == (token != APP_TOKEN)  # an app's is made anew


def test_check_comments_although_it_fails(diff, cli, hub):
    cli("baseline", "good.csv", "-o", "t.json")
    cli("check", "bad.csv", "--targets", "t.json", "--comment", "decode", code=1)
    assert titles(hub) == ["Failed:"]


def test_an_error_replaces_an_earlier_pass(diff, hub):
    diff("good.csv")
    diff("absent.csv", code=2)
    assert titles(hub) == ["Not"]
    assert "absent.csv" in hub.comments[0]["body"]


@pytest.mark.parametrize("variable", ["GITHUB_WORKFLOW", "GITHUB_JOB", "TENSPEED_MATRIX"])
def test_gates_do_not_overwrite_each_other(diff, hub, monkeypatch, variable):
    diff()
    diff("good.csv", "prefill -->")
    monkeypatch.setenv(variable, '{"board": "n300", "labels": ["a"]}')
    diff("good.csv")
    diff()
    assert titles(hub) == ["Slower", "The", "Slower"]
    assert ("decode, n300, at" in hub.comments[2]["body"]) == (variable == "TENSPEED_MATRIX")


def test_it_is_found_on_a_late_page_among_others_that_quote_it(diff, hub):
    diff()
    ours = hub.comments.pop()
    for login in ("mallory", "other[bot]", None) * 70:  # the last is a deleted account
        hub.add(login, ours["body"])
    hub.add("github-actions[bot]", f"> {ours['body']}")
    others = [*map(dict, hub.comments)]
    hub.comments.append(ours)
    diff("good.csv")
    assert hub.comments == [*others, ours]
    assert titles(hub)[-1] == "The"


def test_the_twin_that_a_race_left_goes(diff, hub):
    diff()
    hub.add("github-actions[bot]", hub.comments[0]["body"])
    diff("good.csv")
    assert titles(hub) == ["The"]


def test_one_that_is_deleted_meanwhile_is_made_again(diff, hub):
    diff()
    hub.faults[len(hub.requests) + 3] = lambda usual: hub.comments.clear() or usual()
    diff("good.csv")
    assert hub.requests[4].startswith("PATCH")
    assert titles(hub) == ["The"]


@given(st.text("a|\né😀", min_size=1, max_size=40), st.integers(60_000, 70_000))
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_summary_fits(hub, piece, length):
    summary = f"### Slower\n{(piece * length)[:length]}".encode()
    assert github_comment.post("😀#" * 999, None, summary) is None
    [body] = (comment["body"] for comment in hub.comments)
    assert "### Slower\n" in body
    assert summary.decode() in body or "Cut short" in body


@pytest.mark.parametrize(
    ("variable", "value", "why"),
    [
        ("GITHUB_TOKEN", FORK_TOKEN, "403. The job needs `permissions: pull-requests: write`"),
        ("GITHUB_TOKEN", "", "there is no token"),
        ("GITHUB_TOKEN", "old-s3cr3t", "GitHub answered 401"),
        ("GITHUB_TOKEN", "two\nlines-s3cr3t", "malformed"),
        ("GITHUB_EVENT_PATH", "good.csv", "no pull request's job"),
    ],
)
def test_where_it_may_not_comment_there_is_the_summary(
    diff, hub, waits, monkeypatch, variable, value, why
):
    monkeypatch.setenv(variable, value)
    assert why in diff().said
    assert "### Slower" in hub.summary.read_text()
    assert why in hub.summary.read_text()
    assert (hub.comments, waits) == ([], [])


@pytest.mark.parametrize(
    ("answer", "waited", "why"),
    [
        ((502, b"<html>", {}), [1], None),
        ((200, b"[{", {}), [1], None),
        ((429, {}, {"retry-after": "7"}), [7], None),
        ((403, {"message": "You have exceeded a secondary rate limit."}, {}), [60], None),
        ((403, {}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1030"}), [30], None),
        ((403, {}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "4000"}), [], "rate limit"),
        ((422, {"message": "Validation Failed"}, {}), [], "GitHub answered 422"),
    ],
)
def test_only_what_may_pass_is_tried_again(diff, hub, waits, monkeypatch, answer, waited, why):
    monkeypatch.setattr(time, "time", lambda: 1000)
    hub.faults[2] = lambda _: answer
    said = diff().said
    assert (waits, len(hub.comments)) == (waited, not why)
    assert why in said if why else "No comment" not in said


def test_a_comment_that_was_made_in_spite_of_an_error_is_not_made_twice(diff, hub):
    hub.faults[2] = lambda usual: usual() and (504, {}, {})
    diff()
    assert [line.split()[0] for line in hub.requests].count("POST") == len(hub.comments) == 1


def test_github_being_down_fails_no_job(diff, hub, waits):
    hub.shutdown()
    hub.server_close()
    assert "GitHub cannot be reached" in diff().said
    assert waits == [1, 2]


@pytest.mark.parametrize("status", [200, 301, 302, 307])
def test_the_token_goes_to_no_other_server(diff, hub, status):
    with github_server() as other:
        url = f"{other.url}/repos/made/up/issues/7/comments"
        hub.faults[1] = lambda _: (status, [], {"location": url, "link": f'<{url}>; rel="next"'})
        assert "No comment was made" in diff().said
    assert (other.requests, hub.comments) == ([], [])
