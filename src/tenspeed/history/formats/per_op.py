"""The per-op CSV that `tt-perf-report --csv` writes, as one run of a model."""

import re
from itertools import chain
from typing import NamedTuple

import msgspec

from tenspeed.formats.cells import Numbers, is_number
from tenspeed.history.formats.base import Format, Given, Note, ResultFile
from tenspeed.history.formats.sheet import Sheet, sheet_with
from tenspeed.records import PER_OP, UNKNOWN, Run, digest

_OWN_COLUMNS = ("id", "op code", "device time")
_FIGURES = ("device time", "op-to-op gap", "total %")
_NOT_ON_DEVICE = re.compile(r"\(signpost\)$|\(torch\)")
_PRODUCT = re.compile(r"(?:b=\{(\d+)\} x )?(\d+) x (\d+) x (\d+)")  # a matmul's M x K x N
_MAX_CELLS = 4_000_000  # about 200,000 ops
_DEFAULT_WORKLOAD = "model"
_MIN_ROWS_SORTED = 8  # fewer may be in order of time or name by chance


class _Call(NamedTuple):
    id: int
    code: str  # the op's name, and then its shape or window
    ns: float  # 0 if it has no time
    device: str
    cores: int | None
    fidelity: str  # as in "HiFi2 BF16 x BFP8 => BF16"
    memory: str


def _read(file: ResultFile, given: Given, note: Note) -> list[Run]:
    """With the ops' order as its outline, so that they are followed as a trace's are."""
    from tenspeed.formats.outline import OutlineOp
    from tenspeed.formats.targets import MODEL
    from tenspeed.history.workloads.lineup import Lineup, measurements_of, name_of

    if not (sheet := sheet_with(file, *_OWN_COLUMNS)):
        raise ValueError("it has no header")
    sheet.limit_cells(_MAX_CELLS)
    calls = _in_order(_calls(sheet, note))
    numbers: dict[OutlineOp, int] = {}
    order = []
    for call in calls:
        name, _, shape = call.code.partition(" ")
        told = {"shape": shape, "formats": call.fidelity, "input_memory": call.memory}
        settings = "; ".join(f"'{key}': '{text}'" for key, text in told.items() if text)
        op = OutlineOp(name, None, (), _inputs(shape), "", "", call.cores, f"{{{settings}}}")
        order.append(numbers.setdefault(op, len(numbers)))
    lineup = Lineup([*numbers], [*map(name_of, numbers)], order, [(MODEL, len(order))])
    measurements = measurements_of(lineup, [call.ns for call in calls], timed=True)
    if not all(call.ns for call in calls):
        note("some ops have no time")
    if not given.workload:
        note(
            f"it names no model, so it is `{_DEFAULT_WORKLOAD}`; give --workload to tell two apart"
        )
    if (commit := given.commit_of(None)) == UNKNOWN:
        note("it names no commit, so none can be blamed; give --commit")
    run = Run(
        testbed=given.testbed_of(None),
        branch=given.branch_of(None),
        workload=_DEFAULT_WORKLOAD,
        method=PER_OP,
        time=given.time or file.modified,
        commit=commit,
        measurements=measurements,
        origin=digest(PER_OP, commit, given.time and given.time.timestamp(), sorted(measurements)),
        outline=msgspec.json.encode(lineup).decode(),
    )
    return [run]


def _calls(sheet: Sheet, note: Note) -> list[_Call]:
    wanted = (*_OWN_COLUMNS, "device", "cores", "math fidelity", "input 0 memory")
    places, calls = [sheet.places.get(column, -1) for column in wanted], []
    with sheet.naming_lines():
        figures = (sheet.cells[sheet.places[c]] for c in _FIGURES if c in sheet.places)
        numbers = Numbers(chain.from_iterable(figures), sheet.separator, note)
        for row in sheet.rows(least=max(places) + 1):
            row.append("")  # for the columns that it lacks
            number, code, time, device, cores, *settings = (
                " ".join(row[n].split()) for n in places
            )
            if _NOT_ON_DEVICE.search(code):
                continue
            if not (code and is_number(number)):
                raise ValueError("it is no op, since it lacks an ID or an OP Code")
            us = 0.0 if time.lower() in ("", "nan") else max(float(numbers.plain(time)), 0.0)
            count = _whole(cores) if is_number(cores) else None
            calls.append(_Call(_whole(number), code, round(us * 1e3, 0), device, count, *settings))
        if not any(call.ns for call in calls):
            raise ValueError("no op has a Device Time")
    return calls


def _whole(cell: str) -> int:
    """In a count, a mark before three digits can only part thousands."""
    return int(float(re.sub(r"\D(?=\d{3}\b)", "", cell).replace(",", ".")))


def _in_order(calls: list[_Call]) -> list[_Call]:
    """As they ran, even if a spreadsheet sorted them. Only on one chip do the IDs tell that."""
    if len({call.device for call in calls}) == 1:
        return sorted(calls)
    for column in ([call.ns for call in calls], [call.code.lower() for call in calls]):
        ordered = sorted(column)
        if len({*column}) >= _MIN_ROWS_SORTED and column in (ordered, ordered[::-1]):
            raise ValueError("its rows were sorted, so the order of its ops is lost")
    return calls


def _inputs(shape: str) -> str:
    """The two tensors of a matmul, as an `OutlineOp` has them."""
    if not (product := _PRODUCT.fullmatch(shape)):
        return ""
    batch, m, k, n = product.groups("1")
    return f"1,{batch},{m},{k},,,,1,1,{k},{n},,,"


FORMAT = Format(
    name="per-op CSV of tt-perf-report",
    suffixes=(".csv",),
    recognises=lambda file: sheet_with(file, *_OWN_COLUMNS) is not None,
    read=_read,
)
