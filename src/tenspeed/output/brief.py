"""`--brief`: any command's JSON, cut down to what a script or an agent can read at once."""

import heapq
from collections import Counter
from typing import Any

import msgspec

from tenspeed.output.encode import json_bytes

MOST_BYTES = 20_000
_SHORT_LIST = 8  # of plain values, such as a shape or an interval, which is never cut
_RECORD = 80  # keys; a mapping with more is a table, such as a layer's ops
# What is open is kept first, then the largest by one of these, and then the newest.
_SIZES = "importance", "kernel_duration", "average_duration_ns"
# The most items of a list, and characters of a text. Each is tried until the whole fits.
_LIMITS = (50, 2000), (20, 2000), (10, 1500), (5, 1500), (3, 1000), (2, 500), (1, 200), (0, 100)


def brief(document: bytes) -> bytes:
    """Long lists keep the items that matter most. `omitted` says how many were left out of each."""
    whole = msgspec.json.decode(document)
    if not isinstance(whole, dict):
        return document
    earlier = whole.pop("omitted", {})
    for items, characters in _LIMITS:
        cutter = _Cutter(items, characters, Counter(earlier))
        short = {key: cutter.cut(value, key) for key, value in whole.items()}
        document = json_bytes(short | {"omitted": +cutter.omitted})
        if len(document) <= MOST_BYTES:
            break
    return document


class _Cutter:
    def __init__(self, items: int, characters: int, omitted: Counter[str]) -> None:
        self.items, self.characters, self.omitted = items, characters, omitted

    def cut(self, value: Any, path: str) -> Any:
        if isinstance(value, str):
            return value if len(value) <= self.characters else value[: self.characters] + "…"
        if isinstance(value, list):
            is_plain = not any(isinstance(one, dict | list | str) for one in value[:1])
            most = _SHORT_LIST if is_plain or (path == "warnings" and self.items) else self.items
            most = max(most, self.items) if path == "warnings" else most
            self.omitted[path] += len(value[most:])
            return [self.cut(one, f"{path}[]") for one in _chosen(value, most, value)]
        if not isinstance(value, dict):
            return value
        pairs = [*value.items()]
        rows = dict if self.items else (dict, str)  # an op's attributes go only as a last resort
        is_table = len(pairs) > _SHORT_LIST and all(isinstance(one, rows) for _, one in pairs)
        if is_table or len(pairs) > _RECORD:
            self.omitted[path] += len(pairs[self.items :])
            chosen = _chosen(pairs, self.items, [*value.values()])
            return {key[:200]: self.cut(one, f"{path}.*") for key, one in chosen}
        return {key[:200]: self.cut(one, f"{path}.{key[:200]}") for key, one in pairs}


def _chosen(items: list[Any], most: int, records: list[Any]) -> list[Any]:
    """The first, unless their records can be weighed. They stay in their order."""

    def weight(n: int) -> tuple[bool, float, str]:
        record = records[n] if isinstance(records[n], dict) else {}
        size = next((record[k] for k in _SIZES if isinstance(record.get(k), int | float)), 0)
        if record.get("beyond_noise"):
            size = abs(record["percent"] or 0)
        return record.get("open") is True, size, str(record.get("time"))

    return [items[n] for n in sorted(heapq.nlargest(most, range(len(items)), key=weight))]
