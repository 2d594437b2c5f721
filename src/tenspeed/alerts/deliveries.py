"""The record of what was sent to whom."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import msgspec
import sqlalchemy as sa

from tenspeed.alerts.due import Alert
from tenspeed.alerts.told import Subject, Told
from tenspeed.errors import TenspeedError
from tenspeed.history.model import History
from tenspeed.history.store.database import Database
from tenspeed.history.store.runs import naive
from tenspeed.history.store.schema import CLAIM, deliveries

_CLAIM_LASTS = timedelta(minutes=15)  # far longer than a send with all its retries


def told_to(database: Database, history: History, recipient: str) -> Told:
    told = Told(history)
    with database.reading() as connection:
        own = deliveries.select().filter_by(recipient=recipient, branch=history.branch)
        for row in connection.execute(own.order_by(deliveries.c.sent_at, deliveries.c.recovery)):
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

    def record(connection: sa.Connection) -> bool:
        if connection.execute(deliveries.select().filter_by(**same)).first():
            return False
        connection.execute(deliveries.insert().values(**same, sent_at=naive(now)))
        return True

    def record_and_send(connection: sa.Connection) -> bool:
        # Record before sending, so that a process that cannot write sends nothing.
        if is_new := record(connection):
            send()
        return is_new

    if database.can_hold_a_write:
        return database.write(record_and_send)

    # A push cannot be held open while we send. So we push a claim, which keeps others from sending,
    # and then its outcome. The claim of a process that was killed lapses, so no alert is lost.
    claim = same | {"recipient": CLAIM + recipient}

    def release(connection: sa.Connection) -> None:
        connection.execute(deliveries.delete().filter_by(**claim))

    def take(connection: sa.Connection) -> bool:
        clock = naive(datetime.now(timezone.utc))
        live = deliveries.c.sent_at.between(clock - _CLAIM_LASTS, clock + _CLAIM_LASTS)
        for query in (
            deliveries.select().filter_by(**same),
            deliveries.select().filter_by(**claim).where(live),
        ):
            if connection.execute(query).first():
                return False
        release(connection)
        connection.execute(deliveries.insert().values(**claim, sent_at=clock))
        return True

    def confirm(connection: sa.Connection) -> None:
        release(connection)
        record(connection)

    if not database.write(take):
        return False
    try:
        send()
    except BaseException:
        with suppress(TenspeedError):
            database.write(release)
        raise
    database.write(confirm)
    return True
