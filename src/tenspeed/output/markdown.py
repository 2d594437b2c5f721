"""The terminal's tables and sentences as GitHub's Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable

from tenspeed.output.terminal import Column, filled, safe

MOST_ROWS = 40  # of a table, so that a page fits in the 65,536 characters of a comment
_LONGEST_CELL = 160


def text(words: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]<>|~&$!#@]", r"\\\g<0>", safe(words))
    # No escape stops GitHub from making a mention or a link of these; a word joiner does.
    return re.sub(r"(?<=[@#])|(?<=:)(?=//)|(?<=www)(?=\.)", "\u2060", escaped)


def _code(cell: str) -> str:
    plain = safe(cell)[:_LONGEST_CELL].replace("`", "'").replace("\\|", "\\ |").replace("|", "\\|")
    return f"`{plain}`" if plain.strip() else ""


def table(*columns: Column) -> list[str]:
    shown = filled(columns)
    cells = [[(_code if c.left else text)(x.strip()) for x in c.cells[:MOST_ROWS]] for c in shown]
    rows = [[c.title for c in shown], ["---" if c.left else "---:" for c in shown]]
    lines = [f"| {' | '.join(row)} |" for row in (*rows, *zip(*cells, strict=True))]
    more = len(shown[0].cells) - MOST_ROWS
    return [*lines, "", f"and {more:,} more"] if more > 0 else lines


def page(title: str, sections: Iterable[list[str]], warnings: Iterable[str]) -> bytes:
    notes = [f"- Warning: {text(warning[:1000])}" for warning in [*warnings][:10]]
    blocks = [[f"### {text(title)}"], *sections, notes]
    whole = "\n\n".join("\n".join(block) for block in blocks if block)
    return f"{whole}\n".encode(errors="replace")
