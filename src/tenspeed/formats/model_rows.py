"""A model's row in tt-metal's performance reports: the columns, and how cells are written."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

END_TO_END, DEVICE = "end_to_end_perf", "device_perf"  # the kinds, as benchmark records name them
LABELS = ("Model", "Setting", "Batch")
UNKNOWN = "unknown"
LOWER, UPPER = "Lower Threshold ", "Upper Threshold "
INFERENCE, COMPILE = "Inference Time (sec)", "Compile Time (sec)"
RATE, DURATION = "AVG DEVICE KERNEL SAMPLES/S", "AVG DEVICE KERNEL DURATION [ns]"

# Each column's decimals, and its name in a benchmark record.
END_TO_END_COLUMNS = {
    "First Run (sec)": (2, "first_run_s"),
    "Second Run (sec)": (2, None),
    COMPILE: (2, "compile_time_s"),
    f"Expected {COMPILE}": (2, "expected_compile_time_s"),
    INFERENCE: (4, "inference_time_s"),
    f"Expected {INFERENCE}": (4, "expected_inference_time_s"),
    "Throughput (batch*inf/sec)": (4, "throughput_iter_per_s"),
    "Inference Time CPU (sec)": (4, "inference_time_cpu_s"),
    "Throughput CPU (batch*inf/sec)": (4, "throughput_cpu_iter_per_s"),
}
DEVICE_RESULTS = [
    f"{statistic} DEVICE {part} {unit}"
    for part in ("FW", "KERNEL", "BRISC KERNEL")
    for unit in ("SAMPLES/S", "DURATION [ns]")
    for statistic in ("AVG", "MIN", "MAX")
]
_COARSE_BELOW = {2: 0.01, 4: 0.001}  # by decimals: here they would show one digit, or none


def device_columns(results: Iterable[str], gated: str) -> list[str]:
    """A result's thresholds stand right after it."""
    return [c for r in results for c in ([r, LOWER + r, UPPER + r] if r == gated else [r])]


MERGED_COLUMNS = {END_TO_END: [*END_TO_END_COLUMNS], DEVICE: device_columns(DEVICE_RESULTS, RATE)}


@dataclass(frozen=True)
class Row:
    kind: str
    model: str
    setting: str
    batch: str
    cells: dict[str, str]  # numbers as written, under today's column names; none is unknown
    doubt: str | None = None  # why some of its cells were left out

    @cached_property
    def figures(self) -> dict[str, float]:
        """These may be NaN or infinite."""
        return {column: float(cell) for column, cell in self.cells.items()}

    @property
    def batch_size(self) -> int | None:
        return int(whole[1]) if (whole := re.fullmatch(r"(\d{1,15})(\.0*)?", self.batch)) else None

    @property
    def name(self) -> str:
        return f"{self.model} ({self.setting})" if self.setting else self.model


def cells_of(kind: str, figures: Mapping[str, float], *, exact: bool = False) -> dict[str, str]:
    """With tt-metal's decimals, and more where those are too few or `exact` asks for all."""
    cells = {}
    for column, value in figures.items():
        if kind == END_TO_END:
            decimals = END_TO_END_COLUMNS[column][0]
        else:
            decimals = 0 if value.is_integer() and not column.startswith((LOWER, UPPER)) else 4
        cells[column] = f"{value:.{decimals}f}"
        if exact or abs(value) < _COARSE_BELOW.get(decimals, 0):
            finer = repr(value) if exact else f"{value:.4g}"
            if math.isfinite(value) and float(finer) != float(cells[column]):
                cells[column] = format(Decimal(finer), "f")
    return cells


def plain(text: str) -> str:
    """tt-metal's files have no quoting, so nothing in a cell may end it or start a quotation."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    return printable.replace(",", ";").replace('"', "'").strip()


def label(text: str) -> str:
    """A cell of text, which a spreadsheet will not take for a formula."""
    return re.sub(r"^(?=[=+\-@])", "'", plain(text))


def unlabel(cell: str) -> str:
    return re.sub(r"^'(?=[=+\-@])", "", cell)


def model_csv(row: Row) -> bytes:
    columns = [*(END_TO_END_COLUMNS if row.kind == END_TO_END else row.cells)]
    return f"{_header(columns)}\n{_line(row, columns, row.cells)}".encode()


def merged_csv(kind: str, rows: Iterable[Row], branch: str | None, commit: str | None) -> bytes:
    """There is always a branch, since tt-metal's older reader skips two lines unseen."""
    columns = MERGED_COLUMNS[kind]
    lines = [
        f"branch: {plain(branch or UNKNOWN)} ",
        f"hash: {plain(commit or UNKNOWN)} ",
        f"{_header(columns).replace('(batch*', '(Batch*')} ",
        *(_line(row, columns, _as_rates(row) if kind == DEVICE else row.cells) for row in rows),
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def loses_thresholds(row: Row) -> bool:
    """Whether it has any that a merged report has no room for."""
    kept = {side + column for side in (LOWER, UPPER) for column in (RATE, DURATION)}
    return any(c.startswith((LOWER, UPPER)) and c not in kept for c in row.cells)


def _header(columns: list[str]) -> str:
    return ", ".join(map(label, [*LABELS, *columns]))


def _line(row: Row, columns: list[str], cells: Mapping[str, str]) -> str:
    labels = map(label, (row.model, row.setting, row.batch))
    return ", ".join([*labels, *(plain(cells.get(column, UNKNOWN)) for column in columns)])


def _as_rates(row: Row) -> dict[str, str]:
    """The merged header has room for thresholds on the rate alone. It gets the tighter pair."""
    if row.doubt:
        return row.cells
    has, rates = row.figures, {}
    if RATE not in has and DURATION in has:
        rates[RATE] = rate(row, has[DURATION])
    for side, other, none, tighter in ((LOWER, UPPER, 0.0, max), (UPPER, LOWER, math.inf, min)):
        bounds = [has[side + RATE]] if side + RATE in has else []
        bounds += [rate(row, has[other + DURATION])] if other + DURATION in has else []
        bound = math.nan if any(map(math.isnan, bounds)) else tighter(bounds, default=none)
        if bound != has.get(side + RATE):
            rates[side + RATE] = bound
    return row.cells | cells_of(DEVICE, rates)


def rate(row: Row, duration_ns: float) -> float:
    """In samples a second."""
    return math.inf if duration_ns <= 0 else (row.batch_size or math.nan) * 1e9 / duration_ns
