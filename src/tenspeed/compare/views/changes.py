"""Words for a changed op and its source line, which `diff` and `check` share."""

import shlex
from collections.abc import Iterable, Sequence

from tenspeed.formats.outline import CallSite
from tenspeed.output.terminal import Column, safe
from tenspeed.units import numbered


def layer_numbers(titles: Iterable[str]) -> list[int]:
    return [int(title.split()[1]) for title in titles if title.startswith("layer ")]


def in_layers(titles: Sequence[str]) -> str:
    """Such as ' in head and layers 1-3'; nothing for a model without layers."""
    where = [title for title in titles if title in ("head", "tail")]
    if layers := layer_numbers(titles):
        where.append(numbered("layer", layers))
    return f" in {' and '.join(where)}" if where else ""


def led_by(source: CallSite | None, text: str) -> str:
    return f"{source.label}: {text}" if source else text


def source_line(source: CallSite | None) -> list[str]:
    """To stand over a table's row. In a cell it might be cut, and an editor could not open it."""
    return [safe(": ".join(filter(None, (source.label, source.call))))] if source else []


def source_column(sources: Sequence[CallSite | None]) -> list[Column]:
    labels = [source.label if source else "" for source in sources]
    return [Column("Line", labels, left=True)] if any(labels) else []


def with_source(fields: dict[str, object]) -> dict[str, object]:
    """A change's or a verdict's fields, as JSON has them."""
    source = fields["source"]
    return fields | {"source": source.fields if isinstance(source, CallSite) else None}


def how_to_accept(runs: Sequence[str], targets: str) -> list[str]:
    """The command is on a line of its own, so that it can be copied."""
    command = shlex.join(["tenspeed", "baseline", *runs, "-o", targets, "--update"])
    return ["If the change is meant, run:", safe(f"    {command}")]
