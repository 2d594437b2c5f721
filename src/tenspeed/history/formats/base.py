"""What a format is, and what its reader is given."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Any

from tenspeed.formats.cells import text_of
from tenspeed.formats.limited import read_limited
from tenspeed.formats.sweep import MAX_BYTES
from tenspeed.records import MAIN, UNKNOWN, Run

Note = Callable[[str], None]  # warns of something odd in the file, such as "it is unfinished"


@dataclass(frozen=True)
class ResultFile:
    """A file to import. It is read and parsed once, however many formats look at it."""

    path: Path
    content: bytes
    modified: datetime

    @cached_property
    def text(self) -> str:
        return text_of(self.content)

    @cached_property
    def looks_like_json(self) -> bool:
        return self.path.suffix.lower() == ".json" or self.content.lstrip()[:1] == b"{"

    @cached_property
    def document(self) -> Any:
        """The parsed JSON, or None if the file is not JSON."""
        try:
            return json.loads(self.content)
        except (ValueError, RecursionError):
            return None

    @property
    def fields(self) -> dict[str, Any]:
        """The top-level JSON object. It is empty for any other file, so it is safe to probe."""
        return self.document if isinstance(self.document, dict) else {}


def load(path: Path) -> ResultFile:
    content = read_limited(path, MAX_BYTES)
    return ResultFile(path, content, datetime.fromtimestamp(path.stat().st_mtime, timezone.utc))


@dataclass(frozen=True)
class Given:
    """What the user's flags say of a file.

    The testbed, the branch and the workload override the file's. The rest fill in what it lacks.
    """

    testbed: str | None = None
    branch: str | None = None
    commit: str | None = None
    time: datetime | None = None
    assumed_testbed: str = UNKNOWN
    workload: str | None = None

    def testbed_of(self, own: str | None) -> str:
        return self.testbed or own or self.assumed_testbed

    def branch_of(self, own: str | None) -> str:
        branch = self.branch or own or MAIN
        return MAIN if branch == "master" else branch

    def commit_of(self, own: str | None) -> str:
        return own if own and own != UNKNOWN else self.commit or UNKNOWN


@dataclass(frozen=True, kw_only=True)
class Format:
    """How to recognise and read one kind of file.

    `recognises` looks for what only this format has. It is asked of every file, so it must not
    raise. `resembles` is a looser test, asked only when no format recognises the file. It serves a
    catch-all such as plain CSV, and gives a damaged file its own reader's error.
    """

    name: str  # completes "it is no ...", as in "sweep result"
    suffixes: tuple[str, ...]  # in lower case: the files that are looked for in a folder
    read: Callable[[ResultFile, Given, Note], list[Run]]  # raises `ValueError` for a damaged file
    recognises: Callable[[ResultFile], bool] = lambda _: False
    resembles: Callable[[ResultFile], bool] = lambda _: False
