"""Which tests a sweep takes: exclusions, and its shard."""

import hashlib
import heapq
import json
import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import pairwise
from statistics import median

from tenspeed.errors import TenspeedError
from tenspeed.formats.sweep import Shard, Sweep, moment
from tenspeed.units import listing

_MIN_TEST_S = 0.001  # tests of no duration would all go to one shard


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,5})/(\d{1,5})", text.strip())
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise TenspeedError(f"--shard {text}: give I/N, with I from 1 to N, such as 2/5.")
    return int(found[1]), int(found[2])


def matching(tests: dict[str, str], pattern: str) -> set[str]:
    """By node id, name, or name without `test_`, with or without parameters. `*` is anything."""
    regex = re.compile(".*".join(map(re.escape, pattern.split("*"))) + r"(?:\[.*\])?", re.DOTALL)

    def spellings(test: str) -> tuple[str, ...]:
        name = tests[test] if tests[test] != test else test.partition("[")[0].rpartition("::")[2]
        return test, name, name.removeprefix("test_")

    return {test for test in tests if any(map(regex.fullmatch, spellings(test)))}


def chosen(tests: dict[str, str], patterns: Sequence[str]) -> dict[str, str]:
    """Every pattern must match."""
    kept: set[str] = set()
    for pattern in patterns:
        if not (found := matching(tests, pattern)):
            near = get_close_matches(pattern, [n.removeprefix("test_") for n in tests.values()])
            hint = f"Did you mean {listing(near, 3)}?" if near else "--list shows them."
            raise TenspeedError(f"The built-in suite has no op {pattern!r}. {hint}")
        kept |= found
    return {test: name for test, name in tests.items() if test in kept or not patterns}


def shard_of(
    tests: dict[str, str], index: int, count: int, earlier: Sweep | None
) -> tuple[dict[str, str], Shard]:
    """The tests of shard `index`: every Nth test, or balanced by `earlier` run times.

    Balancing is longest-processing-time-first: each test, longest first, goes to the shard with the
    least work so far. Tests of 5, 4, 3 and 2 s make two shards of 5 + 2 and 4 + 3.
    """
    known = _seconds(earlier) if earlier else {}
    usual = median(known.values()) if known else 1.0
    loads = [(0.0, number) for number in range(1, count + 1)]
    plan = {}
    for name in sorted(tests.values(), key=lambda name: -known.get(name, usual)):
        load, plan[name] = loads[0]
        heapq.heapreplace(loads, (load + known.get(name, usual), plan[name]))
    digest = hashlib.sha256(json.dumps(plan, sort_keys=True).encode()).hexdigest()[:12]
    mine = {test: name for test, name in tests.items() if plan[name] == index}
    return mine, Shard(index, count, digest)


def _seconds(sweep: Sweep) -> dict[str, float]:
    """Each test's wall time. For the nightly script's files, the gap between timestamps."""
    times = {r.test_name: r.wall_seconds for r in sweep.results if r.wall_seconds is not None}
    if not times and not sweep.metadata.sharded:
        try:
            ends = sorted((moment(r.timestamp), r.test_name) for r in sweep.results)
        except ValueError:
            ends = []
        steps = pairwise([(sweep.start, ""), *ends])
        times = {name: (end - start).total_seconds() for (start, _), (end, name) in steps}
    if not times:
        raise TenspeedError(
            "--balance: that result has no run times. Give one from `tenspeed sweep`."
        )
    return {name: max(seconds, _MIN_TEST_S) for name, seconds in times.items()}
