"""The settings file as defaults for flags."""

from pathlib import Path
from typing import Any

import click

from tenspeed import settings
from tenspeed.errors import TenspeedError
from tenspeed.hardware import boards_with


def apply_settings(ctx: click.Context) -> None:
    """Flags get their defaults, and `ctx.obj` the changes to the hardware table."""
    ctx.obj = {}
    if found := settings.find(Path.cwd()):
        assert isinstance(ctx.command, click.Group)
        path, table = found
        ctx.obj = table.pop("boards", {})
        ctx.meta["alerts"] = path, table.pop("alerts", {})
        try:
            boards_with(ctx.obj)
        except TenspeedError as error:
            raise TenspeedError(f"{path}: {error}") from error
        ctx.default_map = _defaults(ctx.command, path, table)


def _defaults(group: click.Group, path: Path, table: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A key is a flag's name. At the top it serves every command; in `[report]`, that one."""
    defaults: dict[str, dict[str, Any]] = {name: {} for name in group.commands}
    # Each command's flags, those of its subcommands too, and where their defaults go.
    flags = {
        name: [
            (
                defaults[name] if sub is command else defaults[name].setdefault(str(sub.name), {}),
                param,
            )
            for sub in (
                command.commands.values() if isinstance(command, click.Group) else [command]
            )
            for param in sub.params
        ]
        for name, command in group.commands.items()
    }
    entries = [(list(defaults), k, v) for k, v in table.items() if not isinstance(v, dict)]
    for name, section in table.items():
        if isinstance(section, dict):
            if name not in defaults:
                raise TenspeedError(f"{path}: [{name}] is no command. Use {', '.join(defaults)}.")
            entries += [([name], key, value) for key, value in section.items()]

    for names, key, value in entries:
        flag = f"--{key.replace('_', '-')}"
        options = [(into, p) for name in names for into, p in flags[name] if flag in p.opts]
        if not options:
            raise TenspeedError(
                f"{path}: {key!r} is no setting. Use a flag's name from a command's --help."
            )
        for into, option in options:
            values = [str(v) for v in (value if isinstance(value, list) else [value])]
            try:
                typed = option.type_cast_value(
                    click.Context(group), values if option.multiple else ",".join(values)
                )
            except click.BadParameter as error:
                raise TenspeedError(f"{path}: correct {key!r}: {error.message}") from error
            into[str(option.name)] = typed
    return defaults
