"""Whatever the user gave (a file, an archive, a workbook, a stream) as plain CSV."""

import fnmatch
import gzip
import mmap
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from io import BufferedIOBase, BytesIO
from itertools import chain
from pathlib import Path
from typing import IO, cast

import webencodings

from tenspeed.drafts import draft_folder
from tenspeed.errors import TenspeedError
from tenspeed.trace.header import NAME, Header, find_header, tidy

Source = str | os.PathLike[str] | IO[str] | IO[bytes]

MAX_BYTES = 8 * 2**30  # unpacked; a 32-chip Galaxy run is 0.6 GiB
MAX_ROWS = 10_000_000  # that run has 350,000
MAX_WORKBOOK_BYTES = 2**30  # unpacked; a workbook is held in memory whole
MAX_SHEET_CELLS = 100_000_000  # from A1 to the furthest value; a blank one takes 32 bytes too
PLAN_MAGIC = b'{"tenspeed_plan"'
BLOCK = 2**20  # also the longest line; a real one has 2 kB
# A file is read to its end without writing, to see that it keeps to the limits, once it has given
# 1 GiB; or 64 MiB, if that is 100 times its own size. Ours unpack to under 20 times theirs.
_MAX_UNCHECKED_BYTES, _FEW_BYTES, _MAX_USUAL_RATIO = 2**30, 64 * 2**20, 100
GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"  # the first bytes of each; a workbook is a zip
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
_DAMAGED_ARCHIVE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError)


@dataclass(frozen=True)
class PlainCsv:
    """UTF-8 text on disk, with the header on its first line."""

    name: str  # what to call it in messages
    path: Path
    header: Header
    scratch: Path  # a folder that goes away with this
    warnings: list[str]


@contextmanager
def plain_csv(source: Source) -> Iterator[PlainCsv]:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the stream"
    if isinstance(source, str | os.PathLike) and source != "-" and not os.path.lexists(source):
        raise TenspeedError(f"{name}: there is no such file or folder. Check the path.")
    try:
        with draft_folder() as scratch:
            if source == "-":
                name, source = "standard input", sys.stdin.buffer if sys.stdin else BytesIO()
            if isinstance(source, str | os.PathLike):
                path = Path(source)
                if not path.is_file():  # a pipe can be read only once
                    with path.open("rb") as pipe:
                        path = _save(_limited(_blocks(pipe), name), scratch / "piped")
            else:
                path = _save(_limited(_blocks(source), name), scratch / "piped")
            file = _unpack(path, name, scratch)
            _check_lines(file)
            yield file
    except _DAMAGED_ARCHIVE as error:
        raise TenspeedError(
            f"{name}: cannot unpack it ({error}). Copy it again, or give the CSV itself."
        ) from error
    except OSError as error:
        raise TenspeedError(
            f"{name}: cannot read it ({error.strerror or error}). Check the path and its "
            "permissions, and that the temporary folder has room."
        ) from error


def _unpack(path: Path, name: str, scratch: Path) -> PlainCsv:
    _check_size(path.stat().st_size, MAX_BYTES, name)
    with path.open("rb") as raw:
        start = raw.read(BLOCK // 16)
    if start.startswith(f"{NAME},".encode()) and b"\n" in start:  # as the profiler wrote it
        return PlainCsv(name, path, find_header(start.decode(errors="replace"), name), scratch, [])
    warnings: list[str] = []
    with _open(path, name) as file:
        text = _text(file, name, warnings)
        first = next(text, "")
        header = find_header(first, name)
        blocks = _limited(map(str.encode, chain([first[header.offset :]], text)), name)
        plain = _save(_checked_ahead(blocks, path, name), scratch / "plain")
        return PlainCsv(name, plain, header, scratch, warnings)


def _checked_ahead(blocks: Iterator[bytes], path: Path, name: str) -> Iterator[bytes]:
    """The blocks that `path` unpacks to. If it passes a limit, few of them come out first."""
    room = min(_MAX_UNCHECKED_BYTES, max(_FEW_BYTES, _MAX_USUAL_RATIO * path.stat().st_size))
    for block in blocks:
        yield block
        if (room := room - len(block)) < 0:
            with _open(path, name) as file:
                for _ in _limited(map(str.encode, _text(file, name, [])), name):
                    pass
            yield from blocks


def _open(path: Path, name: str) -> IO[bytes] | BufferedIOBase:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic.startswith(GZIP):
        return gzip.open(path)
    if magic != ZIP:
        return path.open("rb")
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" in archive.namelist():
            _check_size(sum(m.file_size for m in archive.infolist()), MAX_WORKBOOK_BYTES, name)
            _check_spans(archive, name)
            return _sheet(path, name)
        tables = [
            member
            for member in archive.infolist()
            if member.filename.lower().endswith(".csv") and "__MACOSX" not in member.filename
        ]
        tables = [m for m in tables if "ops_perf_results" in m.filename] or tables
        if len(tables) != 1:
            raise TenspeedError(
                f"{name}: the archive holds {len(tables)} CSV files that could be the trace. "
                "Unpack it, and name the ops_perf_results file that you mean."
            )
        _check_size(tables[0].file_size, MAX_BYTES, name)
        return archive.open(tables[0])


def _check_spans(archive: zipfile.ZipFile, name: str) -> None:
    """One stray value far from the table would make the reader abort for lack of memory."""
    for sheet in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
        width = height = 0
        with archive.open(sheet) as file:
            for cells in filter(None, map(_FILLED_CELL.findall, _blocks(file))):
                for letters in {column for column, _ in cells}:
                    width = max(width, reduce(lambda n, letter: 26 * n + letter - 64, letters, 0))
                height = max(height, int(cells[-1][1]))
        if width * height > MAX_SHEET_CELLS:
            raise TenspeedError(
                f"{name}: a sheet spans {height:,} rows by {width:,} columns, and the limit is "
                f"{MAX_SHEET_CELLS:,} cells. Delete what lies outside the table, or give the CSV."
            )


def _sheet(path: Path, name: str) -> BytesIO:
    """The first sheet that has an OP CODE cell near its top, as CSV."""
    import fastexcel

    text = BytesIO()
    try:
        book = fastexcel.read_excel(path.read_bytes())
        for sheet in book.sheet_names:
            table = book.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
            if any(tidy(cell or "") == NAME for row in table.head(100).rows() for cell in row):
                table.write_csv(text, include_header=False)
                return BytesIO(text.getvalue())
    except fastexcel.FastExcelError as error:
        raise zipfile.BadZipFile(str(error).partition("\n")[0]) from error
    raise TenspeedError(
        f"{name}: no sheet has an OP CODE column. Give the profiler's ops_perf_results CSV."
    )


def _blocks(file: IO[str] | IO[bytes]) -> Iterator[bytes]:
    while block := file.read(BLOCK):
        yield block.encode(errors="replace") if isinstance(block, str) else block


def _text(file: IO[bytes] | BufferedIOBase, name: str, warnings: list[str]) -> Iterator[str]:
    def blocks() -> Iterator[bytes]:
        held = bytearray()
        try:
            # `read1` unpacks one piece, so a cut archive gives up nearly all that it holds.
            for piece in iter(partial(cast(BufferedIOBase, file).read1, BLOCK // 16), b""):
                held += piece
                if len(held) >= BLOCK:
                    yield bytes(held)
                    held.clear()
        except EOFError:
            warnings.append(f"{name}: the archive is cut short, so ops are missing. Copy it again.")
        yield bytes(held)

    line = 0  # the length so far of the line that the last block ended in
    for block in webencodings.iter_decode(blocks(), "utf-8")[0]:
        text = block.replace("\r\n", "\n").replace("\r", "\n")
        first_end = text.find("\n")
        line += len(text) if first_end < 0 else first_end
        if line >= BLOCK:
            raise _long_line(name)
        if first_end >= 0:
            line = len(text) - text.rfind("\n") - 1
        yield text


def _check_lines(file: PlainCsv) -> None:
    """It hops from one line's end to the last within reach, and so reads little of the file."""
    with file.path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as text:
        start = 0
        while len(text) - start > BLOCK:
            if not (start := text.rfind(b"\n", start, start + BLOCK) + 1):
                raise _long_line(file.name)


def _long_line(name: str) -> TenspeedError:
    return TenspeedError(f"{name}: a line is over 1 MiB long, which is the limit. Give an ops CSV.")


def too_many_rows(name: str, limit: int) -> TenspeedError:
    return TenspeedError(
        f"{name}: it has over {limit:,} rows, which is the limit. Profile fewer passes or layers."
    )


def _limited(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    size, rows = 0, -1  # the header is no row
    for block in blocks:
        _check_size(size := size + len(block), MAX_BYTES, name)
        if (rows := rows + block.count(b"\n")) > MAX_ROWS:
            raise too_many_rows(name, MAX_ROWS)
        yield block


def _save(blocks: Iterable[bytes], path: Path) -> Path:
    with path.open("wb") as file:
        file.writelines(blocks)
    return path


def _check_size(size: int, limit: int, name: str) -> None:
    if size > limit:
        raise TenspeedError(
            f"{name}: it holds over {limit / 2**30:g} GiB, which is the limit for its kind. "
            "Profile fewer passes or layers."
        )


def is_trace(path: Path) -> bool:
    """By its header, in any form that can be read."""
    with suppress(TenspeedError, OSError, *_DAMAGED_ARCHIVE), _open(path, "") as file:
        find_header(next(_text(file, "", []), ""), "")
        return True
    return False
