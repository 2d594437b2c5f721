"""Renewing only the targets that no longer hold, so that the change to the file can be reviewed.

Take two targets of 10 µs with margins of 5%. If the ops now take 10.2 and 12 µs, the first target
stays and the second becomes 12 µs, with its old margin. If a group's total is outside its margin,
all of that group's kernel times are renewed.
"""

from dataclasses import dataclass, replace

import msgspec
import polars as pl
from polars import col

from tenspeed.compare.judge import judge
from tenspeed.compare.keys import keyed, sections_of
from tenspeed.compare.match import match, stops_early
from tenspeed.compare.noise import MIN_MARGIN_NS
from tenspeed.compare.sample import Sample
from tenspeed.formats.targets import KERNEL, MARGINS, TOTAL, Entry, LayerTarget, Record, Targets

_Key = tuple[str, str]  # a group, and a key in it


@dataclass(frozen=True)
class Edit:
    group: str
    key: str
    metric: str
    kind: str  # changed, added, removed or renamed
    before_ns: float | None
    after_ns: float | None
    old_key: str | None = None


def updated(old: Targets, fresh: Targets, sample: Sample) -> tuple[Targets, list[Edit], list[str]]:
    """`fresh` are new targets for the ops of `sample`. The user's own fields and the form stay.

    Also returns the edits, and warnings.
    """
    # Check the means of all the new runs against the old targets, as if they were one run.
    own = keyed(sample.ops, sections_of(sample.stack, len(sample.ops)))
    measured = [fresh.groups[group][key] for group, key in own.select("group", "key").rows()]
    means = own.select(
        "at", *(pl.Series(m, [e.get(m) for e in measured], pl.Float64) for m in MARGINS)
    )
    calls = means.with_columns(col(KERNEL) * _ratios(fresh, own), partial=False)
    sample = replace(sample, calls=calls)
    matched = match(sample, old)
    verdicts = [one for one in judge(sample, old, matched) if one.kind in ("slower", "faster")]
    outside_margin = {(one.group, one.key, one.metric) for one in verdicts}

    keys = own if old.record else keyed(sample.ops, matched.parts)
    old_keys = matched.keys.filter(~col("new")).select("at", old_group="group", old_key="key")
    table = (
        keys.join(old_keys, on="at", how="left", maintain_order="left")
        .join(means, on="at", maintain_order="left")
        .group_by("group", "key", maintain_order=True)
        .agg(col("at", "old_group", "old_key").first(), col(*MARGINS).mean().round(1))
    )
    groups: dict[str, dict[str, Entry]] = {}
    edits, kept = [], set()
    still_hold: dict[_Key, _Key] = {}  # the old key of each whose kernel time passed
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
                if metric == KERNEL and not stale:
                    still_hold[group, key] = old_group, old_key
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
        return Targets(old.name, _in_order_of(old, groups), None), edits, []
    record = msgspec.structs.replace(
        fresh.record,
        runs=old.record.runs,
        total_margins=fresh.record.total_margins | old.record.total_margins,
        min_change_ns=old.record.min_change_ns,
        by_layer=_by_layer(old.record, fresh.record, still_hold),
    )
    return Targets(old.name, groups, record), edits, stops_early(sample, matched)


def _ratios(fresh: Targets, keys: pl.DataFrame) -> pl.Series:
    """For each op, its time in its layer over its key's target."""
    by_layer = fresh.record.by_layer if fresh.record else {}
    places = keys.select("group", "key", place=pl.int_range(pl.len()).over("group", "key")).rows()
    targets = ((by_layer.get(group, {}).get(key), place) for group, key, place in places)
    return pl.Series([one.ratios[place] if one else 1.0 for one, place in targets])


def _by_layer(
    old: Record, fresh: Record, still_hold: dict[_Key, _Key]
) -> dict[str, dict[str, LayerTarget]]:
    """A key keeps its margin for one layer, and its ratios too if its target still holds."""
    if old.layers[2:] and not old.by_layer:
        return {}  # the file judges no single layers
    found: dict[str, dict[str, LayerTarget]] = {}
    for group, keys in fresh.by_layer.items():
        for key, new in keys.items():
            old_group, old_key = still_hold.get((group, key), (group, key))
            was = old.by_layer.get(old_group, {}).get(old_key, new)
            holds = (group, key) in still_hold and len(was.ratios) == len(new.ratios)
            found.setdefault(group, {})[key] = was if holds else LayerTarget(was.margin, new.ratios)
    return found


def _in_order_of(old: Targets, groups: dict[str, dict[str, Entry]]) -> dict[str, dict[str, Entry]]:
    """`groups` with their keys in the order of the old file, and new keys last."""
    return {
        group: {
            key: groups[group][key] for key in (*entries, *groups[group]) if key in groups[group]
        }
        for group, entries in old.groups.items()
        if group in groups
    }
