"""What befalls a trace: cuts, lost rows, blank cells, and a spreadsheet's filters and sorts.

Each edit takes rows, as `made.Run` or `read` gives them, and a `random.Random`.
"""

import csv
import gzip
import importlib.util
import io
import zipfile
from functools import cache
from pathlib import Path

import tenspeed
from made import KERNEL, REPLAY


@cache
def read(path):
    """The rows of a CSV, which may be gzipped or zipped."""
    content = Path(path).read_bytes()
    if str(path).endswith(".gz"):
        content = gzip.decompress(content)
    if str(path).endswith(".zip"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        content = archive.read(archive.namelist()[0])
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def decode(folder):
    """The rows that examples/decode.py writes: a cold pass and three replays on four chips."""
    script = Path(__file__).parent.parent / "examples" / "decode.py"
    spec = importlib.util.spec_from_file_location("decode_example", script)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.write(Path(folder, "decode.csv"))
    return read(Path(folder, "decode.csv"))


def text(rows):
    """A CSV with the rows' own columns, where `made.text` would add those of today's profiler."""
    titles = [
        t for t in dict.fromkeys(t for row in rows for t in row) if t not in ("times", "wait")
    ]
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(titles)
    writer.writerows(map(row.get, titles) for row in rows)
    return buffer.getvalue()


def load(rows):
    return tenspeed.load(io.StringIO(text(rows)))


def is_timed(row):
    return row.get(KERNEL) not in (None, "")


def _timed_places(rows):
    return [at for at, row in enumerate(rows) if is_timed(row)]


def cut_end(rows, rng):
    """At least one timed row goes, and at least one stays."""
    return rows[: rng.choice(_timed_places(rows)[1:])]


def cut_start(rows, rng):
    return rows[rng.choice(_timed_places(rows)[1:]) :]


def lose_one(rows, rng):
    at = rng.choice(_timed_places(rows)[1:-1])
    return rows[:at] + rows[at + 1 :]


def lose_block(rows, rng):
    """Up to a tenth of the rows, from inside the file."""
    places = _timed_places(rows)
    length = rng.randint(1, max(1, len(places) // 10))
    first = rng.randrange(1, len(places) - length)
    return rows[: places[first]] + rows[places[first + length] :]


def lose_scattered(rows, rng, share=0.03):
    return [row for row in rows if not is_timed(row) or rng.random() > share]


def lose_chip(rows, rng):
    """One chip's rows from some point on, as when its buffer fills."""
    at = rng.choice(_timed_places(rows)[1:])
    chip = rows[at]["DEVICE ID"]
    return rows[:at] + [row for row in rows[at:] if not is_timed(row) or row["DEVICE ID"] != chip]


def blank(rows, rng, share=1 / 3, replays_only=False):
    """A share of the durations is blank."""
    return [
        row | {KERNEL: ""}
        if (row.get(REPLAY) or not replays_only) and rng.random() < share
        else row
        for row in rows
    ]


def only(rows, word):
    """A filter on the op's name."""
    return [row for row in rows if word in row["OP CODE"]]


def filter_by_name(rows, rng):
    return only(rows, rows[rng.choice(_timed_places(rows))]["OP CODE"])


def sort_by(rows, title, descending=False):
    """As a spreadsheet sorts: stably, numbers by value, and blank cells last."""

    def value(row):
        return row[title] if title == "OP CODE" else float(row[title])

    filled = [row for row in rows if row.get(title) not in (None, "")]
    empty = [row for row in rows if row.get(title) in (None, "")]
    return sorted(filled, key=value, reverse=descending) + empty


LOSSES = [
    cut_end,
    cut_start,
    lose_one,
    lose_block,
    lose_scattered,
    lose_chip,
    blank,
    filter_by_name,
]
SORTS = {
    "name": lambda rows: sort_by(rows, "OP CODE"),
    "duration": lambda rows: sort_by(rows, KERNEL, descending=True),
    "chip": lambda rows: sort_by(rows, "DEVICE ID"),
    "host time": lambda rows: sort_by(rows, "HOST START TS"),
    "call": lambda rows: sort_by(rows, "GLOBAL CALL COUNT"),
    "reversed": lambda rows: rows[::-1],
}
