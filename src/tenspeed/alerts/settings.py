"""The settings file's `[alerts]`: who owns what, and who hears of what. See docs/alerts.md."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from tenspeed.errors import TenspeedError

Address = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9._+'-]+@[A-Za-z0-9.-]+\Z")]
Variable = Annotated[str, msgspec.Meta(pattern=r"^SLACK_WEBHOOK_URL\w*\Z")]


class Interest(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    tests: list[str] = []  # none means all
    testbeds: list[str] = []
    mail: Address | None = None

    def covers(self, testbed: str, test: str | None) -> bool:
        return _among(testbed, self.testbeds) and (
            test is None
            or _among(test, self.tests)
            or _among(test.removeprefix("test_"), self.tests)
        )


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
        raise TenspeedError(f"{path}: {why}. Correct it, as docs/alerts.md shows.") from None


def _among(name: str, patterns: list[str]) -> bool:
    """Only `*` is special, since a test's name may hold brackets."""
    return not patterns or any(
        fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]")) for pattern in patterns
    )
