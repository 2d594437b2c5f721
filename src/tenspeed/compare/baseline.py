"""Making targets from repeated runs.

The first run says which ops there are, and the others are aligned with it. A target is the mean of
the runs' means, and its margin comes from their noise (`margins.py`). For example, an op that takes
9.9, 10.0 and 10.1 µs in three runs gets a target of 10 µs, and a margin of a few percent.
"""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
import polars as pl
from polars import col

from tenspeed.compare.check import is_layered, method_for
from tenspeed.compare.keys import keyed, sections_of
from tenspeed.compare.layer_targets import layer_targets
from tenspeed.compare.margins import margins, rounded_up, with_first_layer_widened
from tenspeed.compare.match import match
from tenspeed.compare.noise import DEFAULT_MARGIN, MIN_DEGREES_OF_FREEDOM
from tenspeed.compare.plans import only_plan, plan_targets, refuse_mixed
from tenspeed.compare.sample import Sample, for_each_run, sample_of, with_num_layers
from tenspeed.compare.update import Edit, updated
from tenspeed.errors import TenspeedError
from tenspeed.formats.outline import CallSite
from tenspeed.formats.targets import (
    GAP,
    KERNEL,
    MARGINS,
    SKEW,
    VERSION,
    Entry,
    Method,
    Record,
    Targets,
    read_targets,
)
from tenspeed.trace.model import Trace
from tenspeed.units import count, listing

# 1,000%, so in effect not judged. tt-metal's test needs a target even for a gap that the host sets.
_HOST_PACED_MARGIN = 10.0
_TOTAL_MARGIN_SDS = 4  # standard deviations of a group's total between runs: a normal 1 in 30,000
_MIN_CHANGE_SHARE = 1e-5  # of a pass's kernel time: 5 µs in 500 ms, which nobody would notice
_MAX_USEFUL_MARGIN = 0.3  # a fraction of the target; a wider margin guards little, and is warned of


@dataclass(frozen=True, eq=False)
class Baseline:
    """`targets`, `write`, `edits` and `warnings` are public."""

    targets: Targets = field(repr=False)
    edits: list[Edit] | None  # to the targets that were updated, if any were
    warnings: tuple[str, ...]
    samples: list[Sample] = field(repr=False)

    def write(self, path: str | os.PathLike[str]) -> None:
        self.targets.write(path, inputs=tuple(sample.source for sample in self.samples))


def baseline(
    runs: Trace | Iterable[Trace],
    *,
    update: Targets | str | os.PathLike[str] | None = None,
    num_layers: int | None = None,
    like: str | None = None,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
) -> Baseline:
    """What `tenspeed baseline` writes. `update` is the targets to start from."""
    old = update if update is None or isinstance(update, Targets) else read_targets(update)
    method = Method(like, start_signpost, end_signpost)
    method = method_for(old, method) if old else method
    layered = (num_layers or 0) > 1 or bool(old and not old.plan and is_layered(old))
    samples = for_each_run(
        lambda run: with_num_layers(sample_of(run, method, layered=layered), num_layers), runs
    )
    if old:
        refuse_mixed(samples[0], old)
    if any(sample.planned for sample in samples):
        plan = only_plan(samples)
        return Baseline(*plan_targets(plan, method, old), plan.warnings, samples)
    # The first run says which ops there are, so it should be a whole one.
    samples.sort(key=lambda sample: len(sample.lost))
    samples.sort(key=partial(_is_start_of_any, samples=[*samples]))
    targets, notes = _measured(samples, method)
    edits = None
    if old:
        targets, edits, doubts = updated(old, targets, samples[0])
        notes += doubts
    warnings = dict.fromkeys([*(w for sample in samples for w in sample.warnings), *notes])
    return Baseline(targets, edits, tuple(warnings), samples)


def _is_start_of_any(sample: Sample, samples: list[Sample]) -> bool:
    names = sample.ops["name"]
    return any(
        len(o.ops) > len(names) and o.ops["name"][: len(names)].equals(names) for o in samples
    )


def _measured(samples: list[Sample], method: Method) -> tuple[Targets, list[str]]:
    first = samples[0]
    keys = keyed(first.ops, sections_of(first.stack, len(first.ops)))
    # The host sets the pace of an eager op, and of the first op of each replay.
    replay = pl.struct("trace_id", "replay")
    paced = col("replay").is_null() | replay.ne_missing(replay.shift())
    units = (
        keys.hstack(first.ops.select(paced=paced))
        .group_by("group", "key", maintain_order=True)
        .agg(col("at").first(), col("paced").any(), layers=pl.len())
        .with_row_index("unit")
    )
    record = _record(samples, method, keys, units)
    calls, notes = _calls(samples, record, units)

    groups: dict[str, dict[str, Entry]] = {group: {} for group in record.ops}
    entries = [groups[g].setdefault(key, {}) for g, key in units.select("group", "key").rows()]
    # Gaps and skew are repeatable only in a replay, but tt-metal's test needs every metric.
    replayed = first.kind == "replay"
    wanted = list(MARGINS) if replayed or method.like else [KERNEL]
    metrics = [metric for metric in wanted if calls[metric].count()]
    set_by_host = [GAP] if replayed else [GAP, SKEW]
    for metric in metrics:
        values = calls.select("unit", "run", "place", "paced", value=metric).drop_nulls()
        by_host = col("paced") & (metric in set_by_host)
        table, noise = margins(metric, values.filter(~by_host), len(units) * len(metrics))
        table = with_first_layer_widened(table, units)
        loose = (
            values.filter(by_host)
            .group_by("unit")
            .agg(col("value").mean(), margin=_HOST_PACED_MARGIN)
        )
        for unit, mean, margin in [*table.select("unit", "mean", "margin").rows(), *loose.rows()]:
            entries[unit][metric] = max(round(mean, 1), 1.0)  # no margin widens a target of 0
            entries[unit][MARGINS[metric]] = rounded_up(margin)
        if metric == KERNEL:
            notes += _margin_warnings(samples, noise is not None, units, table)
            pass_ns = table.join(units, on="unit").select(col("mean").dot("layers")).item()
            record = msgspec.structs.replace(
                record,
                total_margins=_total_margins(values, units),
                min_change_ns=round(_MIN_CHANGE_SHARE * pass_ns, 1),
                by_layer=layer_targets(values, units, noise),
            )
    if untimed := [key for g in groups.values() for key, e in g.items() if KERNEL not in e]:
        raise TenspeedError(
            f"{first.source}: no run has a time for {listing(untimed, 3)}, so there can be no "
            "target. Profile again, with a larger --op-support-count."
        )
    return Targets(first.source, groups, record), notes


def _record(
    samples: list[Sample], method: Method, keys: pl.DataFrame, units: pl.DataFrame
) -> Record:
    first = samples[0]
    described = first.describe()
    ops: dict[str, list[tuple[str, str]]] = {}
    lines: dict[str, dict[str, CallSite]] = {}
    for group, key, at in units.select("group", "key", "at").rows():
        ops.setdefault(group, []).append((key, described[at].input_sizes))
        if source := first.source_of(first.ops["place"][at]):
            lines.setdefault(group, {})[key] = source.relative_to(str(Path.cwd()))
    return Record(
        version=VERSION,
        arch=first.chip.arch,
        devices=first.devices,
        cores=first.chip.cores,
        runs=len(samples),
        passes=first.kind,
        method=method,
        layers=[keys["group"][start] for start, _ in first.stack.spans],
        total_margins={},
        ops=ops,
        lines=lines,
    )


def _calls(
    samples: list[Sample], record: Record, units: pl.DataFrame
) -> tuple[pl.DataFrame, list[str]]:
    """Every run's calls of the first run's ops, with their `unit` and `run`."""
    first = samples[0]
    frames, notes = [], []
    for run, sample in enumerate(samples):
        matched = match(sample, Targets(first.source, {}, record), "Give runs of one command.")
        if (sample.kind == "replay") != (first.kind == "replay"):
            raise TenspeedError(
                f"{sample.source} has {sample.kind} passes, and {first.source} {first.kind} ones. "
                "Give repeated runs of one command."
            )
        odd = [*matched.keys.filter("new")["key"], *sorted(key for _, key in matched.missing)]
        if odd := [*dict.fromkeys(odd)]:
            notes.append(
                f"{sample.source} and {first.source} differ in {count(len(odd), 'op')} "
                f"({listing(odd, 3)}). The targets have the ops of the latter."
            )
        known = matched.keys.filter(~col("new")).join(
            units.drop("at"), on=["group", "key"], maintain_order="left"
        )
        known = known.with_columns(place=pl.int_range(pl.len()).over("unit"))
        frames.append(sample.calls.join(known, on="at").with_columns(run=run))
    return pl.concat(frames), notes


def _total_margins(values: pl.DataFrame, units: pl.DataFrame) -> dict[str, float]:
    """Prediction intervals for each group's total, which shows the noise that its ops share."""
    runs = values["run"].n_unique()
    totals = (
        values.group_by("unit", "run")
        .agg(col("value").mean())
        .filter(pl.len().over("unit") == runs)
        .join(units, on="unit")
        .group_by("group", "run")
        .agg(col("unit").min(), col("value").sum())
        .group_by("group")
        .agg(col("unit").min(), sd=(col("value").std() / col("value").mean()).fill_nan(None))
        .drop_nulls()
        .sort("unit")
    )
    sds = _TOTAL_MARGIN_SDS * math.sqrt(1 + 1 / runs)
    return {group: rounded_up(sds * sd) for group, _, sd in totals.rows()}


def _margin_warnings(
    samples: list[Sample], learnt: bool, units: pl.DataFrame, table: pl.DataFrame
) -> list[str]:
    more = "Give three runs or more, for margins that are surer and mostly tighter."
    if not learnt:
        default = f"{DEFAULT_MARGIN[KERNEL]:.0%}"
        return [
            f"Too few ops repeat to learn from, so margins are {default}, and less sure. Give "
            f"more runs: it takes {MIN_DEGREES_OF_FREEDOM} calls in all beyond each op's first."
        ]
    notes = []
    if len(samples) == 1:
        notes.append(
            "With one run the margins are less sure: they come from the spread over layers and "
            f"passes, which does not show how runs differ. {more}"
        )
    noisy = units.join(table, on="unit").filter(col("margin") > _MAX_USEFUL_MARGIN).sort("unit")
    if len(noisy):
        notes.append(
            f"A margin of over {_MAX_USEFUL_MARGIN:.0%} hardly guards "
            f"{listing(noisy['key'].unique(maintain_order=True).to_list(), 3)}. Check that the "
            "runs are of the same code, on a quiet machine."
        )
    return notes
