"""One CSV, streamed into a row of numbers per line and one `Description` per distinct op."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from tenspeed.errors import TenspeedError
from tenspeed.ops.attributes import INCIDENTAL
from tenspeed.ops.description import CELL_END, Description
from tenspeed.trace.header import KERNEL, NAME, cells, tidy
from tenspeed.trace.source import BLOCK, MAX_ROWS, PlainCsv, too_many_rows

_BATCH_ROWS = 8192

# Our name for each whole-number column, and its titles, the usual one first.
_NUMBERS = {
    "call_count": ["GLOBAL CALL COUNT"],
    "chip": ["DEVICE ID"],
    "cores": ["CORE COUNT"],
    "available_cores": ["AVAILABLE WORKER CORE COUNT"],
    "host_start_ns": ["HOST START TS"],
    "host_ns": ["HOST DURATION [NS]"],
    "start_cycle": ["DEVICE FW START CYCLE"],
    "end_cycle": ["DEVICE FW END CYCLE"],
    "gap_ns": ["OP TO OP LATENCY [NS]", "OP TO OP DM LATENCY [NS]"],
    "firmware_ns": ["DEVICE FW DURATION [NS]", "DEVICE DM FW DURATION [NS]"],
    "kernel_ns": [KERNEL],
    "skew_ns": ["DEVICE KERNEL FIRST TO LAST START [NS]"],
    "trace_id": ["METAL TRACE ID"],
    "replay": ["METAL TRACE REPLAY SESSION ID"],
}
# Our name for each text column that varies apart from the op's description.
SET_UP = {"constants": "CONST_EVAL_OP", "input conversion": "INPUT_LAYOUT_CONVERSION_OP"}
_LABELS = {"arch": "DEVICE ARCH", "sub_device": "SUB DEVICE ID", "loc": "LOC"} | SET_UP
# Measured use of the hardware. The PM column is left out: it is a model's, and often a placeholder.
_COUNTER = re.compile(r"(?!PM ).*\((?:%|RATIO)\)")
SIMULATED = re.compile(r"(?i)(?:MULTICAST )?NOC UTIL|(?:DRAM|ETH) BW UTIL|NPE ")  # by tt-npe
COUNTER = "counter:"  # before its title, in our name for such a column
_TEXTS = (NAME, "OP TYPE", "MATH FIDELITY", "ATTRIBUTES")
_TENSOR = re.compile(r"(INPUT|OUTPUT)_(\d{1,4})_")
_TENSOR_CELLS = ("W", "Z", "Y", "X", "LAYOUT", "DATATYPE", "MEMORY")


@dataclass(frozen=True)
class Table:
    name: str
    rows: pl.DataFrame  # _NUMBERS, _LABELS, and `desc`: an index into `descriptions`
    descriptions: list[Description]
    details: pl.DataFrame | None  # every other column, as text, if asked for
    warnings: list[str]


def read_table(file: PlainCsv, details: bool) -> Table:
    titles = _unique([column.removesuffix("_PAD[LOGICAL]") for column in file.header.columns])
    numbers = {ours: _column(titles, *theirs).alias(ours) for ours, theirs in _NUMBERS.items()}
    described = [title for title in titles if title in _TEXTS or _TENSOR.match(title)]
    others = [t for t in titles if t not in described and not t.startswith("#")] if details else []
    spelt = dict(zip(titles, file.header.spellings, strict=True))
    counters = {COUNTER + spelt[title]: title for title in titles if _COUNTER.fullmatch(title)}
    whole = _without_cut_line(file)
    scan = pl.scan_csv(
        whole or file.path,
        separator=file.header.separator,
        new_columns=titles,
        infer_schema=False,
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
        glob=False,
    ).select(
        *numbers.values(),
        *(_decimal(title).alias(ours) for ours, title in counters.items()),
        *(
            _column(titles, title).cast(pl.Categorical).alias(ours)
            for ours, title in _LABELS.items()
        ),
        *(pl.selectors.by_name(title) for title in described + others),
        pl.struct(pl.selectors.by_name(described)).hash().alias("key"),
    )

    index: dict[int, int] = {}
    descriptions: list[Description] = []
    batches, extras, length = [], [], 0
    describe = _description_fields(titles)
    try:
        for batch in scan.collect_batches(chunk_size=_BATCH_ROWS):
            if (length := length + len(batch)) > MAX_ROWS:
                raise too_many_rows(file.name, MAX_ROWS)
            first = batch["key"].arg_unique()
            keys = zip(first.to_list(), batch["key"].gather(first).to_list(), strict=True)
            if new := {key: at for at, key in keys if key not in index}:
                index.update({key: len(index) + n for n, key in enumerate(new)})
                fresh = batch[list(new.values())].select(describe)
                descriptions += map(Description, *map(_with_one_copy_of_each, fresh))
                _check_repeated_header(batch, described, file.name)
            batches.append(_whole(batch[list(numbers)]).hstack(batch[[*_LABELS, *counters, "key"]]))
            if details:
                extras.append(batch[others].cast(pl.Categorical).rename(spelt, strict=False))
    except pl.exceptions.PolarsError as error:
        with file.path.open("rb") as lines:
            odd = next((n for n, line in enumerate(lines, 1) if line.count(b'"') % 2), None)
        why = f"a quote on line {odd:,} is not closed" if odd else str(error).splitlines()[0][:120]
        raise TenspeedError(f"{file.name}: the CSV is damaged ({why}). Copy it again.") from error

    if not batches:
        raise no_rows(file.name)
    desc = pl.col("key").replace_strict(index, return_dtype=pl.UInt32)
    rows = pl.concat(batches, rechunk=True).with_columns(desc=desc).drop("key")
    rows = rows.drop(name for name in counters if not rows[name].count())
    if "OP TYPE" not in titles:
        descriptions = [description.typed_by_name() for description in descriptions]
    warnings = list(file.warnings)
    if whole:
        warnings.append(
            f"{file.name}: the last line (row {length + 2}) is cut, and was left out. Later ops "
            "may be missing too: copy the file again."
        )
    return Table(file.name, rows, descriptions, pl.concat(extras) if details else None, warnings)


def _with_one_copy_of_each(column: pl.Series) -> list[Any]:
    """Distinct ops still have most of their texts in common."""
    values = column.to_list()
    return [*map({}.setdefault, values, values)]


def table_of(
    name: str, rows: pl.DataFrame, descriptions: list[Description], warnings: list[str]
) -> Table:
    """From rows that were not read from a CSV. The columns that they lack are blank."""
    blank = pl.DataFrame(
        schema=dict.fromkeys(_NUMBERS, pl.Int64) | dict.fromkeys(_LABELS, pl.Categorical)
    )
    return Table(name, pl.concat([blank, rows], how="diagonal"), descriptions, None, warnings)


def no_rows(name: str) -> TenspeedError:
    return TenspeedError(
        f"{name}: it has a header but no rows of ops. Check that the profiled test ran any."
    )


def _unique(titles: list[str]) -> list[str]:
    """A blank or repeated title, which a spreadsheet can leave, gets a name that nothing reads."""
    seen: dict[str, None] = {}
    for position, title in enumerate(titles):
        seen[title if title and title not in seen else f"#{position}"] = None
    return list(seen)


def _column(titles: list[str], *choices: str) -> pl.Expr:
    return next((pl.col(c) for c in choices if c in titles), pl.lit(None, pl.String))


def _decimal(title: str) -> pl.Expr:
    number = (
        pl.selectors.by_name(title)
        .str.replace(",", ".", literal=True)
        .cast(pl.Float64, strict=False)
    )
    return pl.when(number.is_finite()).then(number)


def _whole(texts: pl.DataFrame) -> pl.DataFrame:
    """Whole numbers, also as spreadsheets spell them: 1024.0, 1,024, 1.024, 1,02E+3."""
    numbers = pl.DataFrame([column.cast(pl.Int64, strict=False) for column in texts])
    odd = [c.name for c in texts if numbers[c.name].null_count() > c.null_count()]
    if not odd:
        return numbers
    text = pl.col(odd).str.replace_all(r"[\s'\x{2019}]", "").str.replace("\u2212", "-")
    # 850.000 is 850 only beside a number such as 0.000 or 1024.000, which no grouping explains.
    decimals = text.str.contains(r"^(?:0|\d{4,})[.,]000$").any()
    if texts.select(pl.any_horizontal(decimals)).item():
        text = text.str.replace(r"[.,]000$", "")
    grouped = text.str.contains(r"^-?[1-9]\d{0,2}(?:(?:,\d{3})+(?:\.\d+)?|(?:\.\d{3})+(?:,\d+)?)$")
    digits = text.str.replace(r"[.,](?:\d{1,2}|\d{4,})$", "").str.replace_all("[.,]", "")
    plain = pl.when(grouped).then(digits).otherwise(text.str.replace(",", "."))
    number = plain.cast(pl.Float64, strict=False).round().cast(pl.Int64, strict=False)
    return numbers.with_columns(texts.select(number))


def _description_fields(titles: list[str]) -> list[pl.Expr]:
    """The arguments of `Description`."""
    fields = [_column(titles, t).str.strip_chars().fill_null("") for t in _TEXTS]
    slots = sorted({(m[1], int(m[2])) for title in titles if (m := _TENSOR.match(title))})
    for side in ("INPUT", "OUTPUT"):
        parts = [
            _column(titles, f"{side}_{n}_{cell}").fill_null("")
            for kind, n in slots
            if kind == side
            for cell in _TENSOR_CELLS
        ]
        packed = pl.concat_str(parts or pl.lit(""), separator=CELL_END)
        fields.append(packed.str.strip_chars_end(CELL_END))
    signature = pl.concat_str(fields, separator="\n").str.replace_all(INCIDENTAL, "").hash()
    return [field.alias(str(n)) for n, field in enumerate([*fields, signature])]


def _check_repeated_header(batch: pl.DataFrame, titles: list[str], name: str) -> None:
    repeats = batch[titles].filter(batch[NAME].str.ends_with(NAME)).unique()
    for row in repeats.iter_rows():
        if [tidy(cell or "").removesuffix("_PAD[LOGICAL]") for cell in row] != titles:
            raise TenspeedError(
                f"{name}: it joins files whose columns differ, so later rows do not fit the "
                "header. Report on each original file by itself."
            )


def _without_cut_line(file: PlainCsv) -> Path | None:
    """A copy of the file without its last line, if that line was cut."""
    size = file.path.stat().st_size
    with file.path.open("rb") as handle:
        handle.seek(max(0, size - BLOCK))
        tail = handle.read()
    body, newline, last = tail.rstrip(b"\r\n").rpartition(b"\n")
    if not newline:
        return None

    def width(line: bytes) -> int:
        return len(cells(line.decode(errors="replace"), file.header.separator))

    # Some writers drop a row's empty cells at the end, so go by the device rows before it.
    full = len(file.header.columns)
    before = [line for line in body.split(b"\n")[1:][-50:] if b"tt_dnn_device" in line]
    usual = min(map(width, before), default=full)
    if tail.endswith(b"\n"):
        # A width of 0 is a line with a cell too long for `csv`, and says nothing.
        cut = b"tt_dnn_device" in last and 0 < width(last) < usual == full
    else:
        cut = width(last) < usual or last.count(b'"') % 2 == 1
    if not cut:
        return None
    whole = Path(shutil.copyfile(file.path, file.scratch / "whole"))
    os.truncate(whole, size - len(tail) + len(body) + 1)
    return whole
