"""What tells apart distinct ops that have one name and shape, and would look the same."""

import re
from collections import defaultdict

import polars as pl

from tenspeed.ops.choices import settings_of
from tenspeed.ops.description import Description
from tenspeed.ops.names import short_name
from tenspeed.trace.model import Trace

_LONGEST_VALUE = 60  # characters


def variants(distinct: pl.DataFrame, trace: Trace) -> list[str]:
    """For each row, such as `fused_activation=SILU`; empty if it needs nothing."""
    alike = defaultdict(list)
    for row, (name, *shown) in enumerate(distinct.select("name", "shape", "cores").iter_rows()):
        alike[(short_name(name), *shown)].append(row)
    texts = [""] * len(distinct)
    descs = distinct["desc"].to_list()
    for rows in alike.values():
        if len(rows) > 1:
            told = _told_apart([trace.descriptions[descs[row]] for row in rows])
            for row, text in zip(rows, told, strict=True):
                texts[row] = text
    return texts


def _told_apart(ops: list[Description]) -> list[str]:
    """Takes each fact in turn, and shows it of the ops that it parts from some that look alike."""
    facts = [_facts(op) for op in ops]
    labels: list[tuple[str, ...]] = [()] * len(ops)
    for name in dict.fromkeys(name for known in facts for name in known):
        values = defaultdict(set)
        for label, known in zip(labels, facts, strict=True):
            values[label].add(known.get(name))
        labels = [
            (*label, _shown(name, known.get(name))) if len(values[label]) > 1 else label
            for label, known in zip(labels, facts, strict=True)
        ]
    # What is left differs in something long or obscure, which `tenspeed op` shows.
    same = defaultdict(list)
    for row, label in enumerate(labels):
        same[label].append(row)
    for label, rows in same.items():
        for number, row in enumerate(rows if len(rows) > 1 else [], 1):
            labels[row] = (*label, f"variant {number}")
    return ["; ".join(label) for label in labels]


def _facts(op: Description) -> dict[str, str]:
    sizes = {"shapes": op.input_sizes, "result": " ".join(t.size_text for t in op.outputs)}
    first = op.inputs[0].memory if op.inputs else ""
    return {"input": first, **sizes, **settings_of(op), "name": op.name}


def _shown(name: str, value: str | None) -> str:
    value = re.sub(r"\b\w+::", "", value or "None")[:_LONGEST_VALUE]
    return f"{name}={value}"
