"""One thing to fix, as users get it."""

from dataclasses import dataclass

COMPILATION = "compilation"  # the one rule whose cause is no fault: views show it apart


@dataclass(frozen=True)
class Finding:
    rule: str
    title: str
    evidence: str
    change: str
    op_ids: tuple[int, ...]
    saving_ns: int
    changes_numerics: bool

    @property
    def explanation(self) -> str:
        numerics = " This changes numerics." if self.changes_numerics else ""
        return f"{self.evidence} {self.change}{numerics}"

    @property
    def message(self) -> str:
        return f"{self.title}. {self.explanation}"
