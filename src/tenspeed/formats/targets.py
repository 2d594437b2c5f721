"""tt-metal's targets files, in its three forms, and a plan's.

docs/reference/check.md describes them.
"""

import json
import math
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.formats.outline import CallSite, Outline

KERNEL, GAP, SKEW = "kernel_duration", "op_to_op", "first_to_last_start"
# Each metric, and the field that holds its margin.
MARGINS = {
    KERNEL: "kernel_duration_relative_margin",
    GAP: "op_to_op_duration_relative_margin",
    SKEW: "first_to_last_start_relative_margin",
}
HEAD, FIRST, MID, TAIL = "model-head", "decoder-first", "decoder-mid", "model-tail"
MODEL = "model"  # the one group of a trace without layers
LAYER = "layer"  # our name for the keys of a file that has no groups
TOTAL = "total"  # the key of a group's sum
GALAXY_GROUPS = {"decoder": MID, "model_tail": TAIL}
LIKE = ("tt-metal", "galaxy")
MAX_BYTES = 64 * 2**20  # 100,000 keys take 30 MiB
VERSION = 1  # of the `Record`. Readers skip unknown fields, so a new optional one keeps it
PLAN_VERSION = 2  # of a file that holds an `Outline`, which a reader of version 1 must refuse

_RECORD = "_tenspeed"
_GROUP = re.compile(rf"{HEAD}|{FIRST}|{MID}(?:-\d+)?|{TAIL}|{MODEL}|{'|'.join(GALAXY_GROUPS)}")
_KEY = re.compile(r".+_\d{1,9}", re.DOTALL)
_REWRITE = "Correct it, or write the file anew with `tenspeed baseline`."
_T = TypeVar("_T")

Entry = dict[str, Any]  # as in the file, with any fields of the user's own
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e18)]


class Method(msgspec.Struct, frozen=True, omit_defaults=True):
    """How figures are taken from a trace."""

    like: str | None = None  # one of `LIKE`
    start_signpost: str | None = None
    end_signpost: str | None = None


class LayerTarget(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a key's kernel time may be in a single layer."""

    margin: _Amount
    # Each layer's time over the key's target. A total has none: it is the sum of its ops.
    ratios: list[Annotated[float, msgspec.Meta(gt=0, le=1e9)]] = []


class Record(msgspec.Struct, frozen=True):
    """What `tenspeed baseline` adds to a file, in a group that tt-metal never looks at."""

    version: int
    arch: str | None
    devices: int
    cores: int | None
    runs: int
    passes: str  # cold, warm or replay
    method: Method
    layers: list[str]  # the group of each
    total_margins: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e9)]]
    ops: dict[str, list[tuple[str, str]]]  # each group's keys as they ran, with their inputs
    min_change_ns: _Amount = 0  # a change that adds less to a pass is too small to matter
    by_layer: dict[str, dict[str, LayerTarget]] = {}  # by group and key
    lines: dict[str, dict[str, CallSite]] = {}  # likewise, to say where a missing op was


@dataclass(frozen=True)
class Targets:
    name: str  # what to call them in messages
    groups: dict[str, dict[str, Entry]]
    record: Record | None
    plan: Outline | None = None  # if they are a plan's, which have no groups and no record

    @property
    def is_galaxy(self) -> bool:
        return not self.groups.keys().isdisjoint([*GALAXY_GROUPS, LAYER])

    def write(self, path: str | os.PathLike[str], *, inputs: tuple[str, ...] = ()) -> None:
        document: dict[str, Any] = dict(self.groups.get(LAYER) or self.groups)
        if self.record:
            document[_RECORD] = msgspec.to_builtins(self.record)
        if self.plan:
            document[_RECORD] = {"version": PLAN_VERSION, "plan": msgspec.to_builtins(self.plan)}
        text = json.dumps(document, indent=4)
        # A key and its inputs on one line, so that a change to the model reads well in a diff.
        text = re.sub(r'\[\n +(".*",)\n +(".*")\n +\](?=,?\n +[]\[])', r"[\1 \2]", text)
        # A list of numbers too.
        text = re.sub(r"\[\n[\d.,\s]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), text)
        if len(text) >= MAX_BYTES:
            raise TenspeedError(
                f"{path}: these targets would be over {MAX_BYTES // 2**20} MiB, which `check` "
                "cannot read. Choose a part with --start-signpost and --end-signpost."
            )
        files.write(path, f"{text}\n".encode(), inputs=inputs)


def op_of(key: str) -> tuple[str, int]:
    name, _, number = key.rpartition("_")
    return name, int(number)


def read_targets(path: str | os.PathLike[str]) -> Targets:
    name = os.fspath(path)
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 2**20} MiB, which is the limit")
        return _parse(name, json.loads(content, object_pairs_hook=_without_doubles))
    except OSError as error:
        raise TenspeedError(
            f"{name}: cannot read these targets ({error.strerror}). Check the path, or write "
            "them with `tenspeed baseline`."
        ) from error
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise TenspeedError(f"{name}: it is not JSON ({error}). {_REWRITE}") from error
    except ValueError as error:
        raise TenspeedError(f"{name}: {error}. {_REWRITE}") from error


def _without_doubles(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"{key!r} stands twice in one place, and only the last would count")
    return table


def _parse(name: str, document: object) -> Targets:
    groups = _typed(document, dict[str, Any], "the top")
    record = groups.pop(_RECORD, None)
    if isinstance(record, dict):
        latest = PLAN_VERSION if "plan" in record else VERSION
        if _typed(record.get("version"), int, f"{_RECORD}.version") > latest:
            raise TenspeedError(
                f"{name}: {_RECORD}.version is {record['version']!r}, and this tenspeed reads "
                f"{latest}. Upgrade tenspeed."
            )
        if "plan" in record:
            plan = _typed(record["plan"], Outline, f"{_RECORD}.plan")
            msgspec.json.encode(plan)  # raises UnicodeError for an escape that is no character
            return Targets(name, {}, None, plan)
    if groups and not any(map(_GROUP.fullmatch, groups)) and any(map(_KEY.fullmatch, groups)):
        groups = {LAYER: groups}
    elif odd := [group for group in groups if not _GROUP.fullmatch(group)]:
        raise ValueError(f"{odd[0]!r} is no group: they are {HEAD}, {FIRST}, {MID} and {TAIL}")
    for group, entries in groups.items():
        if GALAXY_GROUPS.get(group) in groups:
            raise ValueError(f"{group} and {GALAXY_GROUPS[group]} are two names for one group")
        for key, entry in _typed(entries, dict[str, Any], group).items():
            place = key if group == LAYER else f"{group}.{key}"
            if not _KEY.fullmatch(key):
                raise ValueError(f"the key {place} does not end in a number, as Matmul_0 does")
            _check_entry(_typed(entry, dict[str, Any], place), place)
    if not any(groups.values()):
        raise ValueError("it holds no targets, and so could never fail")
    return Targets(name, groups, None if record is None else _record(record))


def _record(value: object) -> Record:
    record = _typed(value, Record, _RECORD)
    for group in record.layers:
        if group not in record.ops:
            raise ValueError(f"{_RECORD}.layers names {group!r}, which {_RECORD}.ops lacks")
    for group, ops in record.ops.items():
        if not (ops and _GROUP.fullmatch(group) and all(_KEY.fullmatch(key) for key, _ in ops)):
            raise ValueError(f"{_RECORD}.ops.{group} is not a group's list of keys")
    return record


def _check_entry(entry: Entry, place: str) -> None:
    if entry.keys().isdisjoint(MARGINS):
        raise ValueError(f"{place} has no {KERNEL}, nor any other figure to judge")
    if MARGINS[KERNEL] in entry and KERNEL not in entry:
        raise ValueError(f"{place} has {MARGINS[KERNEL]} but no {KERNEL}")
    for metric, margin in MARGINS.items():
        if metric in entry and margin not in entry:
            raise ValueError(f"{place} has {metric} but no {margin} (an export has no margins)")
        for field in (metric, margin) if metric in entry else ():
            value = _typed(entry[field], float, f"{place}.{field}")
            if not 0 <= value < 1e18:
                why = "negative" if value < 0 else "not a number" if math.isnan(value) else "huge"
                raise ValueError(f"{place}.{field} is {why}")


def _typed(value: object, kind: type[_T], place: str) -> _T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{place} is wrong ({error})") from error
