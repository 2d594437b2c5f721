"""Renewing only the targets that no longer hold, so that the change to the file can be reviewed.

Take two targets of 10 µs with margins of 5%. If the ops now take 10.2 and 12 µs, the first target
stays and the second becomes 12 µs, with its old margin. If a group's total is outside its margin,
all of that group's kernel times are renewed.
"""

from dataclasses import dataclass, replace

import msgspec
import polars as pl
from polars import col

from tenspeed.compare.check import TOTAL, judge
from tenspeed.compare.keys import keyed, sections_of
from tenspeed.compare.match import match
from tenspeed.compare.noise import MIN_MARGIN_NS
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
    """`fresh` are new targets for the ops of `sample`. The user's own fields and the form stay."""
    # Check the means of all the new runs against the old targets, as if they were one run.
    own = keyed(sample.ops, sections_of(sample.stack, len(sample.ops)))
    measured = [fresh.groups[group][key] for group, key in own.select("group", "key").rows()]
    columns = [pl.Series(m, [entry.get(m) for entry in measured], pl.Float64) for m in MARGINS]
    sample = replace(sample, calls=own.select("at", *columns))
    matched = match(sample, old)
    verdicts = [one for one in judge(sample, old, matched) if one.kind in ("slower", "faster")]
    outside_margin = {(one.group, one.key, one.metric) for one in verdicts}

    keys = own if old.record else keyed(sample.ops, matched.parts)
    old_keys = matched.keys.filter(~col("new")).select("at", old_group="group", old_key="key")
    table = (
        keys.join(old_keys, on="at", how="left", maintain_order="left")
        .join(sample.calls, on="at", maintain_order="left")
        .group_by("group", "key", maintain_order=True)
        .agg(col("at", "old_group", "old_key").first(), col(*MARGINS).mean().round(1))
    )
    groups: dict[str, dict[str, Entry]] = {}
    edits, kept = [], set()
    for row in table.iter_rows(named=True):
        group, key, old_group, old_key = row["group"], row["key"], row["old_group"], row["old_key"]
        if old.record and group in old.record.ops and group not in old.groups:
            continue  # the user deleted this group from the file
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
                stale = any((old_group, k, metric) in outside_margin for k in (old_key, TOTAL))
                if metric in entry and stale and row[metric] not in (None, entry[metric]):
                    edits.append(Edit(group, key, metric, "changed", entry[metric], row[metric]))
                    entry[metric] = row[metric]
                    entry[margin] = max(entry[margin], round(MIN_MARGIN_NS / row[metric], 3))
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
    """`groups` with their keys in the order of the old file, and new keys last."""
    return {
        group: {
            key: groups[group][key] for key in (*entries, *groups[group]) if key in groups[group]
        }
        for group, entries in old.groups.items()
        if group in groups
    }
