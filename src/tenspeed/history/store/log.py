"""The files of a git store. None is ever edited or deleted, and each is named for its content.

    tenspeed-history/log/00000/0000012-DIGEST.jsonl     the twelfth write
    tenspeed-history/measurements/DI/DIGEST.jsonl       a `Measurement` on each line
    tenspeed-history/originals/DI/DIGEST.txt
    tenspeed-history/outlines/DI/DIGEST.txt

A log file has a header, and then a line for each row of a table that was put or dropped. Playing
them in order gives the tables.
"""

import json
import os
import re
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec

from tenspeed.records import digest

FORMAT = 1  # raise it for any change to these files, such as a new column, and keep reading the old
FOLDER = "tenspeed-history"
LOG = f"{FOLDER}/log"
MEASUREMENTS, ORIGINALS, OUTLINES = "measurements", "originals", "outlines"
_ENTRIES_PER_FOLDER = 100  # git writes a folder's list anew for each commit that adds to it
ENTRY = re.compile(rf"{LOG}/\d+/(\d+)-([0-9a-f]+)\.jsonl")


class Change(msgspec.Struct, forbid_unknown_fields=True):
    do: Literal["put", "drop"]
    table: str
    # For a drop, only what identifies it.
    row: Annotated[dict[str, str | int | float | None], msgspec.Meta(min_length=1)]


class _LogHeader(msgspec.Struct):
    format: int
    writer: str = ""  # random, so that two writers of the same change can tell whose landed


class BadFile(Exception):
    """Its path, and what is wrong with it."""


class NewerFormat(Exception):
    """Its number."""


def name_of(content: bytes) -> str:
    return digest(content.decode(errors="surrogateescape"))


def path_of(kind: str, name: str) -> str:
    return f"{FOLDER}/{kind}/{name[:2]}/{name}.{'jsonl' if kind == MEASUREMENTS else 'txt'}"


def checked(path: str, content: bytes | None, name: str) -> bytes:
    if content is None:
        raise BadFile(f"{path} is missing")
    if name_of(content) != name:
        raise BadFile(f"{path} was edited or is damaged")
    return content


def entry(number: int, changes: Iterable[Change]) -> tuple[str, bytes]:
    """The path and content of a log file."""
    lines = [_LogHeader(FORMAT, os.urandom(8).hex()), *changes]
    content = msgspec.json.Encoder().encode_lines(lines)
    return f"{_start(number)}{name_of(content)}.jsonl", content


def changes_in(number: int, path: str, content: bytes | None) -> list[Change]:
    """Of the log file that is `number`th in order."""
    first, _, rest = (content or b"").partition(b"\n")
    try:
        if (header := msgspec.json.decode(first, type=_LogHeader)).format > FORMAT:
            raise NewerFormat(header.format)
    except ValueError:
        pass  # its name will not match
    if not (found := ENTRY.fullmatch(path)) or int(found[1]) < number:
        raise BadFile(f"{json.dumps(path)} does not belong there")
    if int(found[1]) > number:
        raise BadFile(f"{_start(number)}*.jsonl is missing")
    checked(path, content, found[2])
    try:
        return _CHANGES.decode_lines(rest)
    except ValueError as error:
        raise BadFile(f"{path} is damaged ({error})") from None


def _start(number: int) -> str:
    return f"{LOG}/{number // _ENTRIES_PER_FOLDER:05}/{number:07}-"


_CHANGES = msgspec.json.Decoder(Change)
