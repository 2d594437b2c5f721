"""The settings file as defaults for flags."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from tenspeed import settings
from tenspeed.errors import TenspeedError
from tenspeed.hardware import boards_with

_PLACES = ("DB", "DIR", "FILE", "PLAN", "TARGETS.json")  # as --help calls a flag's value


def apply_settings(ctx: click.Context) -> None:
    """Flags get their defaults, `ctx.obj` the changes to the boards, and `ctx.meta` the alerts."""
    ctx.obj = {}
    if not (found := settings.find(Path.cwd())):
        return
    path, table = found
    ctx.obj = table.pop("boards", {})
    if "alerts" in table:
        from tenspeed.alerts.settings import read_alert_settings

        ctx.meta["alerts"] = read_alert_settings(path, table.pop("alerts"))
    ctx.default_map = {}
    try:
        boards_with(ctx.obj)
        _apply(ctx.command, table, ctx.default_map, "", path.parent)
    except TenspeedError as error:
        raise TenspeedError(f"{path}: {error}") from error


def _apply(
    command: click.Command, table: dict[str, Any], into: dict[str, Any], place: str, folder: Path
) -> None:
    """A key is a flag of the command or of those below it. A table is for one, and wins."""
    below = command.commands if isinstance(command, click.Group) else {}
    flags = [*_flags(command, into)]
    for key, value in sorted(table.items(), key=lambda item: isinstance(item[1], dict)):
        if isinstance(value, dict):
            if key not in below:
                names = [*below] if place else [*below, "alerts", "boards"]
                raise TenspeedError(f"[{place}{key}] is no command. {_hint(key, names)}")
            _apply(below[key], value, into.setdefault(key, {}), f"{place}{key}.", folder)
            continue
        takers = [(option, own) for name, option, own in flags if name == key.replace("_", "-")]
        if not takers:
            hint = _hint(key, (name for name, _, _ in flags))
            raise TenspeedError(f"{place + key!r} is no setting. {hint}")
        texts = [*map(str, value if isinstance(value, list) else [value])]
        for option, own in takers:
            given = [_from(folder, t) for t in texts] if option.metavar in _PLACES else texts
            try:
                own[str(option.name)] = option.type_cast_value(
                    click.Context(command), given if option.multiple else ",".join(given)
                )
            except click.BadParameter as error:
                raise TenspeedError(f"correct {place + key!r}: {error.message}") from error


def _from(folder: Path, place: str) -> str:
    """So that a setting means one file in every folder below its own."""
    if place.startswith("git+"):
        return place if ":" in place or place == "git+" else f"git+{_from(folder, place[4:])}"
    is_url = "://" in place or "password=" in place
    return place if is_url or folder == Path.cwd() else str(folder / place)


def _flags(
    command: click.Command, into: dict[str, Any]
) -> Iterator[tuple[str, click.Parameter, dict[str, Any]]]:
    """Each one's name, and where its default goes."""
    if isinstance(command, click.Group):
        for name, sub in command.commands.items():
            yield from _flags(sub, into.setdefault(name, {}))
    else:
        options = (param for param in command.params if isinstance(param, click.Option))
        yield from ((option.opts[-1].lstrip("-"), option, into) for option in options)


def _hint(word: str, known: Iterable[str]) -> str:
    near = get_close_matches(word, {*known}, 1)
    return f"Did you mean {near[0]}?" if near else "Use a name that --help shows."
