"""Telling each recipient, once, what is new in the history."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from tenspeed.alerts.deliveries import deliver_once, told_to
from tenspeed.alerts.due import due
from tenspeed.alerts.retractions import retractions
from tenspeed.alerts.settings import AlertSettings, Subscription, names_test
from tenspeed.alerts.view import Message, message_of
from tenspeed.errors import TenspeedError
from tenspeed.history.model import History
from tenspeed.history.patterns import among
from tenspeed.history.store.database import open_database
from tenspeed.output import mail, slack

_MAX_FAILURES_IN_A_ROW = 3  # then a recipient's other messages wait for the next call
_SLACK_PACE_S = 1


@dataclass(frozen=True)
class Delivery:
    recipient: str  # an address, or the name of a webhook's variable
    event: str
    recovery: bool
    title: str
    text: str
    failure: str | None = None


class _NotDelivered(Exception):
    pass


def recipients(settings: AlertSettings, *, dry_run: bool) -> dict[str, list[Subscription]]:
    """An owner with an address is subscribed to their own tests, and the usual webhook to all."""
    wishes = [*settings.subscriptions]
    wishes += (
        Subscription(
            tests=owner.tests, testbeds=owner.testbeds, workloads=owner.workloads, mail=owner.mail
        )
        for owner in settings.owners
        if owner.mail
    )
    named = any(wish.webhook == slack.WEBHOOK for wish in wishes)
    if not named and (slack.is_set_up() or (dry_run and not wishes)):
        wishes.append(Subscription(webhook=slack.WEBHOOK))
    found = defaultdict(list)
    for wish in wishes:
        for recipient in filter(None, [wish.webhook, wish.mail and wish.mail.lower()]):
            found[recipient].append(wish)
    if not found:
        raise TenspeedError(
            f"There is nobody to tell. Set {slack.WEBHOOK}, add [[alerts.subscriptions]] to "
            "tenspeed.toml, or look with --dry-run."
        )
    return found


def idle_patterns(settings: AlertSettings, history: History) -> list[str]:
    """A warning for each pattern in the settings that matches nothing, as a misspelt one does."""
    tracks = history.tracks
    known = {
        "tests": {series.test for track in tracks for series in track.series},
        "testbeds": {track.testbed for track in tracks},
        "workloads": {track.workload for track in tracks},
    }
    idle = {
        (field, pattern): None
        for interest in (*settings.owners, *settings.subscriptions)
        for field, names in known.items()
        for pattern in getattr(interest, field)
        if not any((names_test if field == "tests" else among)(name, [pattern]) for name in names)
    }
    return [
        f"In [alerts], {pattern!r} matches none of the {field} in the history. Correct it."
        for field, pattern in idle
    ]


def alert(
    place: str,
    history: History,
    settings: AlertSettings,
    repo: str | None,
    now: datetime,
    *,
    dry_run: bool,
) -> Iterator[Delivery]:
    with open_database(place) as database:
        for recipient, wishes in recipients(settings, dry_run=dry_run).items():
            send = _Sender(recipient, settings.sender)
            told = told_to(database, history, recipient)
            for one in (*due(history, wishes, told, now), *retractions(history, told, now)):
                message, failure = message_of(one, history, settings, repo), None
                try:
                    if not dry_run and not deliver_once(
                        database, history.branch, recipient, one, now, partial(send, message)
                    ):
                        continue
                except _NotDelivered as error:
                    failure = str(error)
                yield Delivery(
                    recipient, one.event.id, one.recovery, message.title, message.text, failure
                )


class _Sender:
    def __init__(self, recipient: str, sender: str | None) -> None:
        self.recipient, self.sender = recipient, sender or recipient
        self.failures: list[str] = []
        self.not_before = 0.0

    def __call__(self, message: Message) -> None:
        why = (
            self.failures[-1]
            if len(self.failures) >= _MAX_FAILURES_IN_A_ROW
            else self._send(message)
        )
        self.failures = [*self.failures, why] if why else []
        if why:
            raise _NotDelivered(why)

    def _send(self, message: Message) -> str | None:
        by_mail = "@" in self.recipient
        variable = mail.SERVER if by_mail else self.recipient
        if not os.environ.get(variable, "").strip():
            return f"{variable} is not in the environment. Set it."
        if by_mail:
            return mail.send(
                self.sender, self.recipient, f"[tenspeed] {message.title}", message.text
            )
        time.sleep(max(0, self.not_before - time.monotonic()))
        owners = [owner.slack for owner in message.owners if owner.slack]
        items = [slack.Item(*part) for part in message.parts]
        why = slack.post(slack.message(message.title, owners, message.links, items), variable)
        self.not_before = time.monotonic() + _SLACK_PACE_S
        return why
