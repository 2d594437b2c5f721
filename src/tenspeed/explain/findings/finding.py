"""One thing to fix, as users get it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tenspeed.trace.model import Trace

COMPILATION = "compilation"  # the one rule whose cause is no fault, so views give it one line


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int


@dataclass(frozen=True)
class CodeEdit:
    """The change to a finding's example, as Python. Tensors are variables."""

    op_id: int
    before: str
    after: str
    changed: str  # in short: the arguments that differ, or the call that replaces others


@dataclass(frozen=True)
class Finding:
    rule: str
    title: str
    evidence: str
    change: str
    op_ids: tuple[int, ...]
    saving_ns: int
    changes_numerics: bool
    sources: tuple[SourceLine, ...] = ()  # of its ops, the costliest first
    edit: CodeEdit | None = None  # where a plan has the calls
    number: int = 0  # from 1, among all the findings of the scope: for --finding
    example_id: int | None = None  # the op at whose line `change` is to be made, if there is one

    @property
    def explanation(self) -> str:
        numerics = " This changes numerics." if self.changes_numerics else ""
        return f"{self.evidence} {self.change}{numerics}"

    @property
    def message(self) -> str:
        return f"{self.title}. {self.explanation}"


def with_places(finding: Finding, trace: Trace, places: Iterable[int | None]) -> Finding:
    """With those lines as its sources, and the first of them leading its title."""
    known = [place for place in dict.fromkeys(places) if place is not None]
    if not known:
        return finding
    frames = (trace.places[place].frame for place in known)
    sources = tuple(dict.fromkeys(SourceLine(frame.file, frame.line) for frame in frames))
    first, *others = dict.fromkeys(trace.place_labels[place] for place in known)
    more = f" and {len(others):,} more" if others else ""
    return replace(finding, title=f"{first}{more}: {finding.title}", sources=sources)
