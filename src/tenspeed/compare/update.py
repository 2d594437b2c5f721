"""Renewing only the targets that no longer hold, so that the change to the file can be reviewed."""

from dataclasses import dataclass, replace

import msgspec
import polars as pl
from polars import col

from tenspeed.compare.check import TOTAL, judge
from tenspeed.compare.keys import keyed, parts_of
from tenspeed.compare.match import match
from tenspeed.compare.noise import ALLOWANCE_NS
from tenspeed.compare.sample import Sample
from tenspeed.formats.targets import KERNEL, MARGINS, Entry, Targets


@dataclass(frozen=True)
class Edit:
    group: str
    key: str
    metric: str
    kind: str  # changed, added, removed or renamed
    before_ns: float | None
    after_ns: float | None
    old_key: str | None = None


def updated(old: Targets, fresh: Targets, sample: Sample) -> tuple[Targets, list[Edit]]:
    """`fresh` has the ops of `sample`. Margins, the user's own fields and the file's form stay."""
    own = keyed(sample.ops, parts_of(sample.stack, len(sample.ops)))
    measured = [fresh.groups[group][key] for group, key in own.select("group", "key").rows()]
    columns = [pl.Series(m, [entry.get(m) for entry in measured], pl.Float64) for m in MARGINS]
    sample = replace(sample, calls=own.select("at", *columns))
    matched = match(sample, old)
    verdicts = [one for one in judge(sample, old, matched) if one.kind in ("slower", "faster")]
    moved = {(one.group, one.key, one.metric) for one in verdicts}

    keys = own if old.record else keyed(sample.ops, matched.parts)
    was = matched.keys.filter(~col("new")).select("at", old_group="group", old_key="key")
    table = (
        keys.join(was, on="at", how="left", maintain_order="left")
        .join(sample.calls, on="at", maintain_order="left")
        .group_by("group", "key", maintain_order=True)
        .agg(col("at", "old_group", "old_key").first(), col(*MARGINS).mean().round(1))
    )
    groups: dict[str, dict[str, Entry]] = {}
    edits, kept = [], set()
    for row in table.iter_rows(named=True):
        group, key, old_group, old_key = row["group"], row["key"], row["old_group"], row["old_key"]
        if old.record and group in old.record.ops and group not in old.groups:
            continue  # taken out on purpose
        if old_key not in old.groups.get(old_group, {}):
            entry = measured[row["at"]]
            edits.append(Edit(group, key, KERNEL, "added", None, entry[KERNEL]))
        else:
            kept.add((old_group, old_key))
            entry = dict(old.groups[old_group][old_key])
            if (group, key) != (old_group, old_key):
                time = entry.get(KERNEL)
                was_key = old_key if group == old_group else f"{old_group} {old_key}"
                edits.append(Edit(group, key, KERNEL, "renamed", time, time, was_key))
            for metric, margin in MARGINS.items():
                stale = (old_group, old_key, metric) in moved or (old_group, TOTAL, metric) in moved
                if metric in entry and stale and row[metric] not in (None, entry[metric]):
                    edits.append(Edit(group, key, metric, "changed", entry[metric], row[metric]))
                    entry[metric] = row[metric]
                    entry[margin] = max(entry[margin], round(ALLOWANCE_NS / row[metric], 3))
        groups.setdefault(group, {})[key] = entry
    edits += [
        Edit(group, key, KERNEL, "removed", entry.get(KERNEL), None)
        for group, entries in old.groups.items()
        for key, entry in entries.items()
        if (group, key) not in kept
    ]
    if not (old.record and fresh.record):
        return Targets(old.name, _in_order_of(old, groups), None), edits
    margins = fresh.record.total_margins | old.record.total_margins
    record = msgspec.structs.replace(fresh.record, runs=old.record.runs, total_margins=margins)
    return Targets(old.name, groups, record), edits


def _in_order_of(old: Targets, groups: dict[str, dict[str, Entry]]) -> dict[str, dict[str, Entry]]:
    """Someone else's file lists its keys in an order of their own."""
    return {
        group: {
            key: groups[group][key] for key in (*entries, *groups[group]) if key in groups[group]
        }
        for group, entries in old.groups.items()
        if group in groups
    }
