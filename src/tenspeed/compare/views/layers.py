"""A model's layers, in the terminal and as JSON."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import polars as pl
from polars import col

from tenspeed.compare.layers import Layers
from tenspeed.compare.sample import Sample
from tenspeed.formats.targets import GAP, KERNEL, MID, MODEL, SKEW
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import (
    Column,
    bar,
    headline,
    more,
    numbers,
    paragraph,
    sections,
    table,
)
from tenspeed.units import count, duration, numbered, percent

_SCREEN_KEYS = 40


def taken_from(sample: Sample) -> str:
    kind = "a plan for " if sample.planned else ""
    return f"{Path(sample.source).name}: {kind}{sample.hardware}, {sample.taken}."


def is_llm(sample: Sample) -> bool:
    return any(sample.descriptions[desc].generates_tokens for desc in sample.ops["desc"].unique())


def group_names(groups: Iterable[str], sample: Sample) -> list[str]:
    """As people are shown them: unless the model is an LLM, `decoder-mid` is `layer-mid`."""
    word = "decoder" if is_llm(sample) else "layer"
    return [group.replace("decoder", word) for group in groups]


def about_run(first: Sample, *others: Sample) -> dict[str, object]:
    return {
        "sources": [sample.source for sample in (first, *others)],
        "arch": first.chip.arch,
        "devices": first.devices,
        "scope": {"text": first.taken, "kind": first.kind},
    }


def layers_lines(result: Layers, groups: tuple[str, ...], top: int | None) -> list[str]:
    names = group_names(result.totals["group"], result.sample)
    planned, listed = bool(result.sample.planned), _floors if result.sample.planned else _keys
    keys = [
        listed(result.figures.filter(group=group), name, top or _SCREEN_KEYS)
        for group, name in zip(result.totals["group"], names, strict=True)
        if {group, name, "all"}.intersection(groups or (MID, MODEL))
    ]
    hint = ["--group NAME lists another group's ops, and --group all every one's."]
    return sections(
        [*headline(_structure(result)), *paragraph(taken_from(result.sample))],
        _kinds(result),
        _planned(result, names) if planned else _groups(result.totals, names),
        [] if planned else _projection(result),
        *keys,
        hint if len(keys) < len(result.totals) else [],
    )


def _structure(result: Layers) -> str:
    passes = count(result.passes, "pass")
    if not result.layers:
        return f"No layers repeat: {passes} of {count(len(result.sample.ops), 'op')}"
    sizes = sorted({kind.ops for kind in result.kinds})
    size = f"{sizes[0]:,} to {sizes[-1]:,}" if len(sizes) > 1 else f"{sizes[0]:,}"
    ends = f"a head of {result.head_ops:,} and a tail of {result.tail_ops:,}"
    return f"{count(result.layers, 'layer')} of {size} ops, with {ends}; {passes}"


def _kinds(result: Layers) -> list[str]:
    kinds = result.kinds[:_SCREEN_KEYS]
    if len(kinds) < 2:
        return []
    return table(
        Column("Kind", [str(n) for n in range(1, len(kinds) + 1)]),
        Column("Profiled as", [numbered("layer", kind.layers) for kind in kinds], left=True),
        Column("Ops", [f"{kind.ops:,}" for kind in kinds]),
        Column("In the model", [f"{kind.model_layers:,.4g}" for kind in kinds]),
    )


def _groups(totals: pl.DataFrame, names: list[str]) -> list[str]:
    time = col("kernel_ns") * col("layers")
    totals = totals.with_columns(
        share=(100 * time / time.sum()).fill_nan(None),
        floor=pl.when(col("kernel_ns") > 0).then(100 * col("floor_ns") / col("kernel_ns")),
    )
    return table(
        Column("Group", names, left=True),
        numbers("Times", totals["layers"]),
        numbers("Ops", totals["ops"]),
        numbers("Kernels each", totals["kernel_ns"], duration),
        numbers("Gaps each", totals["gap_ns"], duration),
        numbers("Efficiency", totals["floor"], percent),
        numbers("Share", totals["share"], percent),
        Column("", [bar(share).ljust(20) for share in totals["share"]]),
    )


def _planned(result: Layers, names: list[str]) -> list[str]:
    totals, whole = result.totals, result.projection
    lines = table(
        Column("Group", names, left=True),
        numbers("Times", totals["layers"]),
        numbers("Ops", totals["ops"]),
        numbers("Floor each", totals["floor_ns"], duration),
    )
    note = "Nothing was measured."
    if whole.floor_ns:
        one = f"One pass of {count(whole.layers, 'layer')}" if result.layers else "One pass"
        note += f" {one} takes at least {duration(whole.floor_ns)}: the sum of the known floors."
    return lines + paragraph(note)


def _floors(figures: pl.DataFrame, group: str, top: int) -> list[str]:
    """A plan's ops in order; of many, those with the highest floors."""
    kept = col("floor_ns").fill_null(0).rank("ordinal", descending=True) <= top
    shown, rest = figures.filter(kept), figures.filter(~kept)
    lines = table(
        Column(group, [key.replace("DeviceOperation", "") for key in shown["key"]], left=True),
        numbers("ID", shown["id"], str),
        numbers("Floor", shown["floor_ns"], duration),
    )
    return lines + more(len(rest), f"floors of {duration(rest['floor_ns'].sum())}")


def _projection(result: Layers) -> list[str]:
    whole = result.projection
    floor = "Floor"
    if (whole.floored_percent or 0) < 99.5:
        floor += f", for {percent(whole.floored_percent)} of the kernels"
    named = {
        floor: whole.floor_ns,
        "Kernels": whole.kernel_ns,
        "Device, with gaps": whole.device_ns,
        "End to end, as given": whole.end_to_end_ns,
    }
    times = {name: ns for name, ns in named.items() if ns}
    longest = max(times.values(), default=1)
    title = f"One pass of {count(whole.layers, 'layer')}" if result.layers else "One pass"
    llm = is_llm(result.sample)
    rates = [f"{1e9 / ns:,.{1 if ns < 1e9 else 3}f}" for ns in times.values()]
    lines = table(
        Column(title, list(times), left=True),
        numbers("Time", times.values(), duration),
        Column("Tokens/s/user" if llm else "Passes/s", rates),
        Column("", [bar(100 * ns / longest).ljust(20) for ns in times.values()]),
    )
    notes = ["Tokens/s/user holds for decode, where a pass makes one token."] if llm else []
    if whole.end_to_end_ns and whole.device_ns and whole.end_to_end_ns > whole.device_ns:
        notes.insert(0, f"The host adds {duration(whole.end_to_end_ns - whole.device_ns)}.")
    if result.layers == whole.layers > 0:
        notes.append("--model-layers N projects to N.")
    return lines + paragraph(" ".join(notes))


def _keys(figures: pl.DataFrame, group: str, top: int) -> list[str]:
    """In order; of many, the costliest."""
    kept = col(KERNEL).fill_null(float("inf")).rank("ordinal", descending=True) <= top
    shown, rest = figures.filter(kept), figures.filter(~kept)

    def spread(metric: str, title: str) -> list[Column]:
        ends = shown.select(f"{metric}_min", f"{metric}_max").rows()
        return [
            numbers(title, shown[metric], duration),
            Column("Range", [_range(*e) for e in ends]),
        ]

    lines = table(
        Column(group, [key.replace("DeviceOperation", "") for key in shown["key"]], left=True),
        *spread(KERNEL, "Kernel"),
        *spread(GAP, "Gap"),
        *spread(SKEW, "Skew"),
    )
    return lines + more(len(rest), duration(rest[KERNEL].sum()))


def _range(least: float | None, most: float | None) -> str:
    if least is None or most is None or least == most:
        return ""
    high, unit = duration(most).split()
    digits = len(high.partition(".")[2])
    low = least / {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}[unit]
    span = f"{low:.{digits}f}-{high}"
    return span if unit == duration(least).split()[1] else f"{span} {unit}"


def layers_json(result: Layers) -> bytes:
    groups: dict[str, dict[str, object]] = {}
    for row in result.figures.iter_rows(named=True):
        groups.setdefault(row.pop("group"), {})[row.pop("key")] = row
    return json_bytes(
        {
            "schema": SCHEMA,
            **about_run(result.sample),
            "passes": result.passes,
            "layers": result.layers,
            "ops_per_layer": result.ops_per_layer,
            "head_ops": result.head_ops,
            "tail_ops": result.tail_ops,
            "kinds": result.kinds,
            "totals": {row.pop("group"): row for row in result.totals.to_dicts()},
            "projection": asdict(result.projection),
            "groups": groups,
            "warnings": result.warnings,
        }
    )
