"""The ops of one run in order, which the store keeps as the run's `outline`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import msgspec

from tenspeed.formats.outline import OutlineOp
from tenspeed.formats.targets import GAP, MODEL
from tenspeed.ops.description import Description
from tenspeed.records import KERNEL_TIME, TOTAL, Measurement, digest

OPS = "ops"  # the metric and the unit of a plan's counts
GAPS = "gaps"  # the test for the waits between the ops of a replay
PEAKS = {"peak_l1_bytes": "peak L1", "peak_dram_bytes": "peak DRAM"}  # a plan's other metrics
OTHER_METRICS = {GAP, *PEAKS}
MAX_BLANK_SHARE = 0.05  # of a sum; with more of it untimed, the sum is not known


class Lineup(msgspec.Struct, frozen=True):
    ops: list[OutlineOp]  # the distinct ones
    tests: list[str]  # for each of those, the measurement that has its calls' times, in order
    order: list[int]  # for each call, an index into `ops`
    sections: list[tuple[str, int]]  # the head, each layer and the tail: its group and its length

    def __post_init__(self) -> None:
        listed = all(0 <= op < len(self.ops) for op in self.order)
        lengths = sum(length for _, length in self.sections)
        if not (listed and len(self.tests) == len(self.ops) and lengths == len(self.order) > 0):
            raise ValueError("an outline's lists do not fit together")

    def calls(self) -> list[str]:
        """Each call's test. Two runs that agree in this ran the same ops."""
        return [self.tests[op] for op in self.order]

    def groups(self) -> list[str]:
        """Each call's group, such as `decoder-mid`."""
        return [group for group, length in self.sections for _ in range(length)]


def sums_of(lineup: Lineup, groups: Sequence[str]) -> dict[str, list[int]]:
    """The calls that each sum adds up. `groups` has each call's kind of layer."""
    categories = [f"category {described(op).category}" for op in lineup.ops]
    sums = defaultdict(list, {TOTAL: [*range(len(lineup.order))]})
    for call, (op, group) in enumerate(zip(lineup.order, groups, strict=True)):
        sums[categories[op]].append(call)
        if group != MODEL:
            sums[group].append(call)
    return sums


def name_of(op: OutlineOp) -> str:
    """As in `Matmul 32x64 64x128 [5f2a91c0]`. The line is no part of it, since lines move."""
    key = digest(op.name, op.inputs, op.outputs, op.fidelity, op.cores, op.attributes)
    return " ".join(filter(None, [op.name, described(op).input_sizes, f"[{key[:8]}]"]))


def metric_and_unit(timed: bool) -> tuple[str, str]:
    return (KERNEL_TIME, "ns") if timed else (OPS, OPS)


def measurements_of(lineup: Lineup, values: list[float], timed: bool) -> list[Measurement]:
    metric, unit = metric_and_unit(timed)
    calls = defaultdict(list)
    for test, value in zip(lineup.calls(), values, strict=True):
        calls[test].append(value)
    sums = []
    for test, own in sums_of(lineup, lineup.groups()).items():
        parts = [values[call] for call in own]
        if parts.count(0) > MAX_BLANK_SHARE * len(parts):
            sums.append(Measurement(test, [], metric, unit, failure="ops have no time"))
        else:
            sums.append(Measurement(test, [sum(parts)], metric, unit))
    ops = calls if timed else {test: [float(len(own))] for test, own in calls.items()}
    return sums + [Measurement(test, own, metric, unit) for test, own in ops.items()]


@lru_cache(maxsize=4096)
def described(op: OutlineOp) -> Description:
    return op.description()
