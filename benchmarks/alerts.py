"""Replay the nightly results date by date, and count the messages, beside the 5% rule.

Run it with `make bench-alerts`. Its figures are in docs/reference/accuracy.md.

It takes the eltwise dashboard's `daily` results, and alerts with the defaults at the end of every
date. The 5% rule is the dashboard's, for slowdowns only. A regression counts as told if a message
names its largest op by the date of its third run. The defaults were chosen with these results in
view.
"""

import json
import sys
from collections import Counter, defaultdict
from datetime import datetime, time, timedelta, timezone
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from run import row, titles
from tenspeed.alerts.deliveries import deliver_once, told_to
from tenspeed.alerts.due import due
from tenspeed.alerts.retractions import retractions
from tenspeed.alerts.settings import AlertSettings, Subscription
from tenspeed.alerts.view import message_of
from tenspeed.history.formats.base import Given
from tenspeed.history.importing import import_paths
from tenspeed.history.read import read_history
from tenspeed.history.store.database import open_database

# The first bad commit of each large regression in these results, and its largest op.
LARGE = {"b6b3f2bc": "logaddexp2", "c5494d43": "exp", "45e20b45": "tanh", "bb132727": "tanh"}
LARGE |= {"fae7a916": "expm1", "1853a100": "sigmoid_accurate", "ca780b3f": "log1p"}
LARGE |= {"f3751258": "asin", "eddf9335": "var", "c512805a": "digamma", "f8f3d410": "i1"}
LARGE |= {"ec138ba9": "asinh"}


def nights_in(folder):
    """Each file's time, commit, path and averages, in the order of time."""
    nights = []
    for path in folder.glob("*.json"):
        night = json.loads(path.read_text())
        about = night["metadata"]
        averages = {one["test_name"]: one["average_duration_ns"] for one in night["results"]}
        when = datetime.fromisoformat(about["measurement_date"])
        nights.append((when, about["git_commit_id"][:8], path, averages))
    return sorted(nights)


def replay(nights, db):
    """At the end of every date, with results or not: the date, and each message's kind and text."""
    by_date = defaultdict(list)
    for when, _, path, _ in nights:
        by_date[when.date()].append(path)
    first, last = min(by_date), max(by_date)
    for date in (first + timedelta(n) for n in range((last - first).days + 1)):
        now = datetime.combine(date, time.max, timezone.utc)
        if date in by_date:
            import_paths(by_date[date], db, Given())
        history = read_history(db, now=now)
        with open_database(db) as database:
            told = told_to(database, history, "replay")
            news = due(history, [Subscription(webhook="SLACK_WEBHOOK_URL")], told, now)
            for alert in (*news, *retractions(history, told, now)):
                deliver_once(database, history.branch, "replay", alert, now, lambda: None)
                message = message_of(alert, history, AlertSettings(), None)
                print(date, message.title, file=sys.stderr)
                kind = message.title.split(" on ")[0] if alert.recovery else alert.event.kind
                yield date, kind, message.text


def five_percent(nights):
    """Today's rule, for slowdowns only: once a date, the newest two results."""
    latest = {new[0].date(): (old[3], new[3]) for old, new in pairwise(nights)}
    for date, (old, new) in latest.items():
        if slower := [test for test in new if old.get(test) and new[test] >= 1.05 * old[test]]:
            yield date, "step", " ".join(f"{test}:" for test in slower)


def told_in_time(nights, messages):
    """Named by the end of the date of its third run."""
    measured, told = [night for night in nights if night[3]], 0
    for commit, op in LARGE.items():
        first = next(n for n, night in enumerate(measured) if night[1] == commit)
        start, end = (measured[n][0].date() for n in (first, first + 2))
        told += any(
            start <= date <= end and kind in ("step", "jump", "creep") and f"test_{op}:" in text
            for date, kind, text in messages
        )
    return f"{told} of {len(LARGE)}"


def main(source):
    nights = nights_in(source / "daily")
    with TemporaryDirectory() as scratch:
        ours = [*replay(nights, f"{scratch}/replay.db")]
    titles("Rule", "Messages", "Large regressions told within three runs")
    for name, messages in (("`history alert`", ours), ("5% slower", [*five_percent(nights)])):
        row(name, len(messages), told_in_time(nights, messages))
    print(dict(Counter(kind for _, kind, _ in ours)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
