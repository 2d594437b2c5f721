"""The record of what was sent to whom."""

from collections.abc import Callable
from datetime import datetime

import msgspec
import sqlalchemy as sa

from tenspeed.alerts.due import Alert, Subject, Told
from tenspeed.history.model import History
from tenspeed.history.store.database import Database
from tenspeed.history.store.runs import naive
from tenspeed.history.store.schema import deliveries


def told_to(database: Database, history: History, recipient: str) -> Told:
    told = Told(history)
    with database.reading() as connection:
        own = deliveries.select().filter_by(recipient=recipient, branch=history.branch)
        for row in connection.execute(own):
            subjects = msgspec.json.decode(row.subjects, type=list[Subject])
            told.add(row.event, subjects, recovery=row.recovery)
    return told


def deliver_once(
    database: Database,
    branch: str,
    recipient: str,
    alert: Alert,
    now: datetime,
    send: Callable[[], None],
) -> bool:
    """False if another process just did. Nothing is recorded if `send` raises."""
    row = {"recipient": recipient, "branch": branch, "event": alert.event.id}
    same = row | {
        "recovery": alert.recovery,
        "subjects": msgspec.json.encode(alert.subjects).decode(),
    }
    with database.writing() as connection:
        if connection.scalar(sa.select(sa.func.count()).select_from(deliveries).filter_by(**same)):
            return False
        # Record before sending, so that a process that cannot write sends nothing.
        connection.execute(deliveries.insert().values(**same, sent_at=naive(now)))
        send()
    return True
