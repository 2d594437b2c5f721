"""An op's fields, each declared once. Every output and the command's help are made from FIELDS.

To add a field, compute its column (in `OpCost` or `rated`, in cost/rates.py) and add an entry at
the end of FIELDS. `OpField("reuse")` alone puts it in the JSON, the CSV, `Report.ops` and
`op --json`. Users can then group, filter and sort by it. The other arguments put it in tables.

`tenspeed --help` reads this module, so it must not import polars.
"""

from dataclasses import dataclass
from enum import Enum, Flag, auto


class Form(Enum):
    """How a value is written for people."""

    TEXT = "text"
    NUMBER = "number"
    DURATION = "duration"  # of nanoseconds
    PERCENT = "percent"
    ESTIMATE = "estimate"  # a duration that was not measured, as in ~1.2 ms
    BYTES = "bytes"


class Combine(Enum):
    """How the values of several ops become the value of their group."""

    SUM = "sum"
    BY_TIME = "by_time"  # the mean, weighted by kernel time


class Shown(Flag):
    """Where a field appears."""

    NOWHERE = 0
    RECORD = auto()  # an op in the JSON, the CSV, `Report.ops` and `op --json`
    DISTINCT_JSON = auto()  # `distinct_ops` in the JSON
    OP_TABLE = auto()  # the table of --ops, and the page's
    DISTINCT_TABLE = auto()  # the terminal's table of distinct ops
    GROUP_TABLE = auto()  # the tables of --group-by; the field needs `combine`
    PERFETTO = auto()  # a slice's arguments
    PAGE_CALLS = auto()  # the page's scripts read it of each call
    PAGE_DISTINCT = auto()  # and of each distinct op

    JSON = RECORD | DISTINCT_JSON
    TABLES = OP_TABLE | DISTINCT_TABLE
    PAGE = PAGE_CALLS | PAGE_DISTINCT
    DISTINCT = DISTINCT_JSON | DISTINCT_TABLE | PAGE_DISTINCT


@dataclass(frozen=True)
class OpField:
    name: str  # of its column, and in JSON and CSV
    shown: Shown = Shown.RECORD
    title: str = ""  # in tables
    form: Form = Form.TEXT
    total_title: str = ""  # where a row is many calls, if `title` does not suit
    # With this, every group has the field. Without, a distinct op has the value of its first call.
    combine: Combine | None = None
    key: str = ""  # a word for it in --group-by and --filter, which their help offers
    match_whole: bool = False  # a filter must match all of the value, so chip=1 leaves out chip 11
    sort: str = ""  # a word for it in --sort


_RATE = Shown.JSON | Shown.TABLES
_TIME = Shown.JSON | Shown.OP_TABLE | Shown.GROUP_TABLE
_PLOTTED = Shown.RECORD | Shown.PAGE_DISTINCT
_DETAIL = Shown.RECORD | Shown.PAGE_CALLS | Shown.PERFETTO

# Scripts rely on this order, which is that of the CSV's columns: add at the end.
FIELDS = (
    OpField("id", Shown.JSON | Shown.PAGE, "ID", match_whole=True),
    OpField("name", Shown.JSON | Shown.PAGE, "Op", key="op", sort="name"),
    OpField("category", Shown.JSON | Shown.PAGE, "Category", key="category", match_whole=True),
    OpField("shape", Shown.JSON | Shown.PAGE | Shown.PERFETTO),
    # `count` and `percent` are of groups only.
    OpField("count", Shown.DISTINCT_JSON | Shown.DISTINCT_TABLE | Shown.GROUP_TABLE,
            "Calls", Form.NUMBER, sort="count"),
    OpField("kernel_ns", _TIME | Shown.DISTINCT_TABLE, "Kernel", Form.DURATION, "Kernels",
            combine=Combine.SUM, sort="time"),
    OpField("percent", Shown.DISTINCT_JSON | Shown.GROUP_TABLE, "Share", Form.PERCENT),
    OpField("gap_ns", _TIME, "Gap", Form.DURATION, "Gaps",
            combine=Combine.SUM, sort="gap"),
    OpField("cores", Shown.JSON | Shown.TABLES | Shown.PERFETTO, "Cores", Form.NUMBER),
    OpField("available_cores"),
    OpField("fidelity", Shown.RECORD | Shown.PAGE_DISTINCT | Shown.PERFETTO),
    OpField("memory", title="Memory", key="memory"),
    OpField("flops", _PLOTTED),
    OpField("tflops", _PLOTTED),
    OpField("flops_percent", _RATE, "FLOP", Form.PERCENT, combine=Combine.BY_TIME, sort="flops"),
    OpField("useful_flops_percent", Shown.JSON),
    OpField("chip_flops_percent", Shown.JSON),
    OpField("dram_bytes", _PLOTTED),
    OpField("dram_gbps"),
    OpField("dram_percent", _RATE, "DRAM", Form.PERCENT, combine=Combine.BY_TIME, sort="dram"),
    OpField("bound", Shown.JSON | Shown.TABLES, "Bound"),
    OpField("floor_ns", _DETAIL | Shown.DISTINCT_JSON, combine=Combine.SUM),
    OpField("floor_percent", _RATE | Shown.GROUP_TABLE, "Efficiency", Form.PERCENT,
            combine=Combine.BY_TIME, sort="floor"),
    OpField("floor_limit", Shown.JSON | Shown.PERFETTO),
    OpField("floor_modelled"),
    OpField("floor_unknown", _DETAIL),
    OpField("shapes_doubtful", Shown.JSON | Shown.PAGE),
    OpField("family"),
    OpField("chip", title="Chip", key="chip", match_whole=True),
    OpField("chips"),
    OpField("chip_min_ns"),
    OpField("chip_mean_ns"),
    OpField("chip_max_ns"),
    OpField("region", _DETAIL, "Region", key="region"),
    OpField("loc", _DETAIL, "LOC", key="loc"),
    # In the CSV, these follow `inputs`, `outputs`, `attributes` and `host_ns`.
    OpField("beats_floor", Shown.JSON | Shown.PAGE),
    OpField("estimate_ns", _TIME | Shown.DISTINCT_TABLE, "Estimate", Form.ESTIMATE,
            combine=Combine.SUM),
    OpField("reads", Shown.RECORD | Shown.PAGE_CALLS),
    OpField("l1_bytes", Shown.RECORD | Shown.OP_TABLE, "L1", Form.BYTES),
    OpField("source", _DETAIL | Shown.OP_TABLE, "Source", key="source"),
    # `keys.with_keys` makes these columns only when they are asked for.
    OpField("inputs", Shown.NOWHERE, "Inputs"),
    OpField("outputs", Shown.NOWHERE, "Outputs"),
    OpField("layer", Shown.NOWHERE, "Layer", key="layer", match_whole=True),
    OpField("position", Shown.NOWHERE, sort="order"),
)  # fmt: skip

# Where an output's order is not that of FIELDS, these come first. A new field needs no place here.
_FIRST_FIGURES = ("count", "kernel_ns", "gap_ns", "cores", "floor_ns", "floor_percent")
_FIRST = {
    Shown.DISTINCT_JSON: ("id", "name", "category", "shape", "cores"),
    Shown.OP_TABLE: ("estimate_ns", *_FIRST_FIGURES),
    Shown.DISTINCT_TABLE: ("count", "estimate_ns", *_FIRST_FIGURES),
    Shown.GROUP_TABLE: ("count", "kernel_ns", "estimate_ns", "percent", "floor_percent"),
}
_NO_KEYS = ("count", "percent", "position", "reads")
_FIRST_KEYS = ("name", "category", "memory", "region", "layer")
_FIRST_SORTS = ("kernel_ns", "gap_ns", "count", "floor_percent", "flops_percent", "dram_percent")


def shown_in(place: Shown) -> list[OpField]:
    """The fields that appear in `place`, in its order. Of several places, those in any."""
    return [field for field in _starting_with(_FIRST.get(place, ())) if field.shown & place]


def names(place: Shown) -> list[str]:
    return [field.name for field in shown_in(place)]


def combined() -> list[OpField]:
    """The fields that a group has a sum or a mean of."""
    return [field for field in _starting_with(_FIRST_FIGURES) if field.combine]


def keys() -> dict[str, OpField]:
    """The usual fields to group and filter by, under their words."""
    return {field.key: field for field in _starting_with(_FIRST_KEYS) if field.key}


def every_key() -> dict[str, OpField]:
    """Each field that an op has one value of, under its name and its words."""
    own = (field for field in FIELDS if field.name not in _NO_KEYS)
    short = {word: sorts()[word] for word in ("time", "gap")}
    return keys() | {field.name: field for field in own} | short


def sorts() -> dict[str, OpField]:
    """The fields to sort by, under the words that users type."""
    return {field.sort: field for field in _starting_with(_FIRST_SORTS) if field.sort}


def _starting_with(first: tuple[str, ...]) -> list[OpField]:
    by_name = {field.name: field for field in FIELDS}
    return [by_name[name] for name in dict.fromkeys([*first, *by_name])]
