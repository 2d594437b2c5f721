"""Reading a plan's file: a header, and then one JSON array for each event.

See docs/reference/plan.md.
"""

import json
import os
from pathlib import Path
from typing import BinaryIO

import msgspec

from tenspeed.errors import TenspeedError
from tenspeed.trace.decoding import decoded
from tenspeed.trace.plan import Plan
from tenspeed.trace.plan_builder import PlanBuilder

VERSION = 1
TESTED_TTNN = "0.81.1"
MAX_BYTES = 200_000_000  # a plan with the most ops allowed has about a third of this


class _Header(msgspec.Struct):
    tenspeed_plan: int
    board: str = ""
    ttnn: str | None = None
    command: list[str] = []
    folder: str = ""


def header_line(board: str, ttnn: str | None, command: list[str], folder: Path) -> bytes:
    header = _Header(VERSION, board, ttnn, command, str(folder))
    return json.dumps(msgspec.structs.asdict(header)).encode() + b"\n"


def open_plan(path: Path) -> Plan:
    with path.open("rb") as lines:
        return read_plan(lines, str(path))


def read_plan(lines: BinaryIO, name: str) -> Plan:
    if lines.seek(0, os.SEEK_END) > MAX_BYTES:
        raise TenspeedError(
            f"{name}: it is over {MAX_BYTES // 10**6} MB, which is the limit for a plan. Plan "
            "fewer passes or layers."
        )
    lines.seek(0)
    builder, number = None, 1
    try:
        for number, line in enumerate(lines, 1):  # noqa: B007 (the error names it)
            if not line.strip():
                continue
            if builder is None:
                builder = PlanBuilder(_begun(line, name))
            else:
                builder.read(decoded(line))
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        unparsed = isinstance(error, json.JSONDecodeError | UnicodeDecodeError)
        cut = builder and unparsed and not line.endswith(b"\n")
        if not cut:
            raise TenspeedError(
                f"{name}: the plan is damaged at line {number:,}. Copy it again, or make it again "
                "with `tenspeed plan`."
            ) from error
    if builder is None:
        raise TenspeedError(f"{name}: the plan is empty. Make it again with `tenspeed plan`.")
    return builder.finish()


def _begun(line: bytes, name: str) -> Plan:
    fields = decoded(line)
    if (version := fields["tenspeed_plan"]) != VERSION:
        raise TenspeedError(
            f"{name}: the plan's format is version {version!r:.20}, and this tenspeed reads "
            f"{VERSION}. Upgrade tenspeed, or make the plan again with this one."
        )
    header = msgspec.convert(fields, _Header)
    plan = Plan(name, header.board, header.ttnn, header.folder)
    if plan.ttnn != TESTED_TTNN:
        plan.doubts.append(
            f"This plan is from ttnn {plan.ttnn or 'of an unknown version'}, and planning was "
            f"tested with {TESTED_TTNN}. Ops' settings may be missing."
        )
    return plan
