"""The rest of one row: columns that only `tenspeed op` reads."""

import re
from dataclasses import dataclass

from tenspeed.trace.model import Trace

_PROCESSOR = re.compile(r"DEVICE (\w+) KERNEL DURATION \[ns\]", re.IGNORECASE)
_WHOLE = re.compile(r"(\d{1,18})(?:\.0)?")


@dataclass(frozen=True)
class Details:
    processors_ns: dict[str, int]  # BRISC, NCRISC, TRISC0...
    columns: dict[str, str]  # every other cell that is filled, as in the file


def details_of(trace: Trace, row_id: int) -> Details:
    details = Details({}, {})
    if trace.details is not None:
        for title, cell in trace.details.filter(id=row_id).drop("id").row(0, named=True).items():
            processor, whole = _PROCESSOR.fullmatch(title), _WHOLE.fullmatch(cell or "")
            if processor and whole:
                details.processors_ns[processor[1]] = int(whole[1])
            elif cell and cell.strip() not in ("", "-", "[]"):
                details.columns[title] = cell.strip()
    return details
