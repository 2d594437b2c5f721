"""What `tenspeed baseline` wrote, or changed."""

from collections import Counter
from statistics import median

from tenspeed.compare.baseline import Baseline
from tenspeed.compare.sample import Sample
from tenspeed.compare.update import Edit
from tenspeed.compare.views.check import METRICS
from tenspeed.compare.views.layers import about_run, group_names, taken_from
from tenspeed.formats.outline import Outline
from tenspeed.formats.targets import KERNEL, MARGINS
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import Column, headline, numbers, paragraph, sections, table
from tenspeed.units import count, duration, percent, signed_percent, size


def baseline_lines(result: Baseline, path: str) -> list[str]:
    groups, runs = result.targets.groups, count(len(result.samples), "run")
    ops = count(sum(map(len, groups.values())), "op")
    title = f"Wrote targets for {ops} to {path}, from {runs}"
    if result.edits is not None:
        kinds = Counter(edit.kind for edit in result.edits)
        done = ", ".join(f"{n:,} {kind}" for kind, n in kinds.items()) or "every target still holds"
        title = f"Updated {path} from {runs}: {done}"
    if plan := result.targets.plan:
        return sections(headline(title) if result.edits is not None else [], _of_plan(plan, path))
    return sections(
        [*headline(title), *paragraph(taken_from(result.samples[0]))],
        _margins(result) if result.edits is None else _edits(result.edits, result.samples[0]),
    )


def _of_plan(plan: Outline, path: str) -> list[str]:
    run = plan.runs[0]
    return [
        *headline(f"Wrote a plan's targets for {count(len(run.order), 'op')} to {path}"),
        *paragraph(
            f"They are of {run.taken}, on a mock {plan.board}. The peaks are {size(run.l1.bytes)} "
            f"of L1 on a core, and {size(run.dram.bytes)} of DRAM on a chip. They hold no times."
        ),
    ]


def _margins(result: Baseline) -> list[str]:
    groups = {name: entries.values() for name, entries in result.targets.groups.items()}
    margins = [[100 * entry[MARGINS[KERNEL]] for entry in group] for group in groups.values()]
    return table(
        Column("Group", group_names(groups, result.samples[0]), left=True),
        numbers("Ops", map(len, groups.values())),
        numbers("Kernels", (sum(e[KERNEL] for e in group) for group in groups.values()), duration),
        numbers("Least margin", map(min, margins), percent),
        numbers("Median", map(median, margins), percent),
        numbers("Greatest", map(max, margins), percent),
    )


def _edits(edits: list[Edit], sample: Sample) -> list[str]:
    if not edits:
        return []
    changed = [e.after_ns / e.before_ns if e.before_ns and e.after_ns else 1 for e in edits]
    return table(
        Column("", [edit.kind for edit in edits]),
        Column("Group", group_names((edit.group for edit in edits), sample), left=True),
        Column("Key", [edit.key.replace("DeviceOperation", "") for edit in edits], left=True),
        Column("Was", group_names((edit.old_key or "" for edit in edits), sample), left=True),
        Column("", [METRICS[edit.metric] for edit in edits]),
        numbers("Before", (edit.before_ns for edit in edits), duration),
        numbers("After", (edit.after_ns for edit in edits), duration),
        numbers("Change", (100 * (ratio - 1) or None for ratio in changed), signed_percent),
    )


def baseline_json(result: Baseline) -> bytes:
    return json_bytes(
        {
            "schema": SCHEMA,
            **about_run(*result.samples),
            "groups": result.targets.groups,
            "edits": result.edits,
            "warnings": result.warnings,
        }
    )
