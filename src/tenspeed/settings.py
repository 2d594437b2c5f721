"""Defaults for flags, from `tenspeed.toml` or `[tool.tenspeed]` in `pyproject.toml`."""

import sys
from pathlib import Path
from typing import Any

from tenspeed.errors import TenspeedError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def find(start: Path) -> tuple[Path, dict[str, Any]] | None:
    """The settings nearest to `start`, looking upwards, and the file that holds them."""
    for folder in (start, *start.parents):
        own, project = folder / "tenspeed.toml", folder / "pyproject.toml"
        if own.is_file():
            return own, _read(own)
        if project.is_file() and (table := _read(project).get("tool", {}).get("tenspeed")):
            return project, table
    return None


def _read(path: Path) -> dict[str, Any]:
    try:
        settings: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise TenspeedError(f"{path}: {error}. Make it readable TOML, in UTF-8.") from error
    return settings
