"""The keys that users group, filter and sort by: an op's fields, and its settings."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import polars as pl
from polars import col

from tenspeed.errors import TenspeedError
from tenspeed.explain import fields
from tenspeed.explain.fields import Form, OpField, Shown
from tenspeed.ops.attributes import field as inner_field
from tenspeed.ops.attributes import lookup, present
from tenspeed.ops.description import Description, Tensor
from tenspeed.trace.layers import layers_between
from tenspeed.trace.model import Trace
from tenspeed.trace.passes import LAYER_OPS
from tenspeed.units import listing

ATTR = "attr:"
_SETTING = re.compile(r"\w{1,200}(?:\.\w{1,200})*", re.ASCII)
_INNER_NAME = re.compile(r"\b([A-Za-z]\w{0,199}?)_? ?=(?! ?(?:(?:std::)?nullopt|None|[;,)]|$))")
_LISTED_SETTINGS = 150  # in the error for an unknown key
_LISTED_OPS = 2000  # distinct ones, whose settings that error looks through


def field_of(key: str) -> OpField | None:
    """`key` is a field's name or its word, or `attr:NAME`."""
    key = key.strip()
    if key.lower().startswith(ATTR):
        name = key[len(ATTR) :]
        return OpField(ATTR + name, Shown.NOWHERE, name) if _SETTING.fullmatch(name) else None
    return fields.every_key().get(key.lower())


def column_of(key: str) -> str:
    field = field_of(key)
    return field.name if field else key


def with_keys(
    ops: pl.DataFrame, trace: Trace, keys: Iterable[str], *, required: bool = True
) -> pl.DataFrame:
    """With a column for each key. Unless `required`, a setting that no op has is null."""
    for key in keys:
        if (field := field_of(key)) is None:
            raise no_such_key(key, ops, trace.descriptions, trace.sources[0])
        if field.name == "layer" and "layer" not in ops:
            ops = _with_layers(ops, trace)
        elif field.name not in ops:
            ops = ops.with_columns(described(ops, trace, field.name))
            if required and field.name.startswith(ATTR) and not ops[field.name].count():
                raise no_such_key(key, ops, trace.descriptions, trace.sources[0])
    return ops


def described(ops: pl.DataFrame, trace: Trace, name: str) -> pl.Series:
    """`inputs`, `outputs`, `attributes` or `attr:NAME` of each op, read once for each distinct one.

    A setting is a number if it is one in every op that has it.
    """
    distinct = [trace.descriptions[index] for index in ops["desc"].unique().sort()]
    texts: list[str | None]
    if name.startswith(ATTR):
        texts = [_setting(op, name.removeprefix(ATTR)) for op in distinct]
    elif name == "attributes":
        texts = [op.attribute_text for op in distinct]
    else:
        texts = [tensor_text(getattr(op, name)) for op in distinct]
    values = pl.Series(name, texts, pl.String)
    for kind in (pl.Int64, pl.Float64) if name.startswith(ATTR) and values.count() else ():
        if (numbers := values.cast(kind, strict=False)).is_finite().sum() == values.count():
            values = numbers
            break
    return values.gather(ops["desc"].rank("dense") - 1)


def tensor_text(tensors: Sequence[Tensor]) -> str:
    return "; ".join(f"{t.size_text} {t.dtype} {t.layout} {t.memory}" for t in tensors)


def _setting(op: Description, path: str) -> str | None:
    """`in0_block_w` is found at any depth, and `program_config.in0_block_w` only within that."""
    outer, *inner = path.split(".")
    text = lookup(op.attributes, outer) if outer in op.attribute_text else None
    for name in inner:
        text = text and inner_field(text, name)
    return present(text)


def no_such_key(
    key: str, ops: pl.DataFrame, descriptions: Sequence[Description], source: str
) -> TenspeedError:
    """It lists the keys that these ops have a value for."""
    own = [
        field.key or field.name
        for field in dict.fromkeys(fields.every_key().values())
        if field.name not in ops or ops[field.name].count()
    ]
    names: dict[str, None] = {}
    for index in ops["desc"].unique(maintain_order=True)[:_LISTED_OPS]:
        for name, text in descriptions[index].attributes.items():
            found = _INNER_NAME.findall(text)
            names |= dict.fromkeys([name, *found] if present(text) else found)
    spelt = {one.lower(): one for one in own} | {one.lower(): ATTR + one for one in names}
    near = get_close_matches(key.strip().lower().removeprefix(ATTR), spelt, 1, 0.75)
    hint = f"Did you mean {spelt[near[0]]}? " if near else ""
    settings = f" After attr: it has {listing([*names], _LISTED_SETTINGS)}." if names else ""
    return TenspeedError(
        f"{source}: its ops in scope have no {key!r}. {hint}Use {', '.join(own)}.{settings}"
    )


def form_of(field: OpField, values: pl.Series) -> Form:
    """How to write its values. A field that declares no form has its unit in its name."""
    if field.form is not Form.TEXT or not values.dtype.is_numeric() or field.name.startswith(ATTR):
        return field.form
    units = {"ns": Form.DURATION, "bytes": Form.BYTES, "percent": Form.PERCENT}
    return units.get(field.name.rpartition("_")[2], Form.TEXT if field.match_whole else Form.NUMBER)


def _with_layers(ops: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """With `layer`: head, layer 1 and on, or tail, in each pass.

    If no pass has layers, it is those inside each region, as on the page. Other ops have null.
    """
    device = trace.ops.select("position", "kind", "signature", "name", "name_key", "skipped")
    device = device.filter(kind="device")
    positions = device["position"].to_list()
    first, last = ops["position"].gather([0, -1]) if len(ops) else (0, -1)
    passes = [
        (bisect_left(positions, one.start), bisect_left(positions, one.stop))
        for one in trace.passes
        if one.start <= last and one.stop > first
    ]
    edges = [edge for one in passes for edge in one]
    sections = []
    for stack in layers_between(device, edges):
        start, stop = passes[bisect_right(passes, (stack.edges[0], len(device))) - 1]
        if stack.edges[-1] <= stop:  # or else it lies between two passes
            sections += stack.sections(stop, start)
    if edges and not sections:
        marks = (edge for one in trace.regions for edge in (one.opener.position, one.stop))
        cuts = [bisect_left(positions, mark) for mark in marks]
        inner = [cut for cut in cuts if edges[0] < cut < edges[-1]]
        for stack in layers_between(device, edges + inner) if inner else ():
            if stack.usual_ops >= LAYER_OPS:
                sections += stack.sections(stack.edges[-1], stack.edges[0])
    titles = {positions[at]: title for start, stop, title in sections for at in range(start, stop)}
    layer = col("position").replace_strict(titles, default=None, return_dtype=pl.String)
    return ops.with_columns(layer=layer)
