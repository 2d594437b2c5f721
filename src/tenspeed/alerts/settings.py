"""The settings file's `[alerts]`: who owns what, and who hears of what.

See docs/reference/alerts.md.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from tenspeed.errors import TenspeedError
from tenspeed.history.patterns import among

Address = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9._+'-]+@[A-Za-z0-9.-]+\Z")]
Variable = Annotated[str, msgspec.Meta(pattern=r"^SLACK_WEBHOOK_URL\w*\Z")]


class Interest(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    tests: list[str] = []  # none means all
    testbeds: list[str] = []
    workloads: list[str] = []
    mail: Address | None = None

    def covers(self, testbed: str, workload: str, test: str | None) -> bool:
        here = among(testbed, self.testbeds) and among(workload, self.workloads)
        return here and (test is None or names_test(test, self.tests))


def names_test(test: str, patterns: Sequence[str]) -> bool:
    """A pattern may leave out a test's `test_`, or the number of a model's op."""
    forms = test, test.removeprefix("test_"), test.partition("#")[0]
    return any(among(form, patterns) for form in forms)


class Owner(Interest, frozen=True, kw_only=True):
    name: str
    slack: str | None = None  # a member's or a group's id


class Subscription(Interest, frozen=True, kw_only=True):
    webhook: Variable | None = None  # the name of the variable that holds it
    percent: Annotated[float, msgspec.Meta(gt=0)] | None = None
    direction: Literal["slower", "faster", "both"] = "slower"

    def __post_init__(self) -> None:
        if not self.mail and not self.webhook:
            raise ValueError("a subscription needs `mail` or `webhook`")


class AlertSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    owners: list[Owner] = []
    subscriptions: list[Subscription] = []
    sender: Address | None = None
    bisect: Annotated[str, msgspec.Meta(max_length=200)] = ""  # more words for the command


def read_alert_settings(path: Path, table: object) -> AlertSettings:
    try:
        return msgspec.convert(table, AlertSettings)
    except msgspec.ValidationError as error:
        why = str(error).replace("`$", "`alerts")
        raise TenspeedError(
            f"{path}: {why}. Correct it, as docs/reference/alerts.md shows."
        ) from None
