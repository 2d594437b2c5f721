"""The report as a Perfetto trace. The field numbers are those of `perfetto_trace.proto`.

The few messages needed are encoded here, so that users need no protobuf library. Text is
interned, and what the calls of one op share is encoded once.
"""

import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import accumulate, count

import polars as pl
from polars import col

from tenspeed.errors import TenspeedError
from tenspeed.explain import fields
from tenspeed.explain.fields import Shown
from tenspeed.explain.keys import tensor_text
from tenspeed.explain.report import Report
from tenspeed.explain.views.timeline import OpSpan, kernels, spans
from tenspeed.ops.names import short_name

_EVENT_NAMES, _ARG_NAMES, _CATEGORIES, _STRINGS = 2, 3, 1, 29  # the tables of InternedData
_BEGIN, _END = 1, 2
_NewTrack = Callable[[], int]
_BLANK = b"\x80" * 7 + b"\0"  # 0, as a varint of eight bytes
_ID_AND_START = struct.Struct("<QBQ")  # two such, with the timestamp's tag between


def _varint(number: int) -> bytes:
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
    return bytes(out)


_short = cache(_varint)  # for tags and lengths


def _number(field: int, number: int) -> bytes:
    return _short(field << 3) + _varint(number)


def _nested(field: int, content: bytes) -> bytes:
    return _short(field << 3 | 2) + _short(len(content)) + content


def _text(field: int, text: str) -> bytes:
    return _nested(field, text.encode(errors="replace"))


_SEQUENCE = _number(10, 1)  # trusted_packet_sequence_id
_USES_INTERNED = _SEQUENCE + _number(13, 2)  # sequence_flags


class _Writer:
    def __init__(self) -> None:
        self.out = bytearray()
        self.packet(_SEQUENCE + _number(13, 1))  # the interned text starts here
        self.ids = count(1)
        self.intern = cache(self._intern)
        self.arg = cache(self._arg)

    def packet(self, content: bytes) -> None:
        self.out += _nested(1, content)

    def _intern(self, table: int, text: str) -> int:
        iid = next(self.ids)
        self.packet(_USES_INTERNED + _nested(12, _nested(table, _number(1, iid) + _text(2, text))))
        return iid

    def track(self, name: str, parent: int | None = None) -> int:
        """Tracks show in the order that they are made. Siblings of one name show as one."""
        uuid = next(self.ids)
        ordered = _number(11, 3) + _number(12, uuid)  # child_ordering EXPLICIT, sibling_order_rank
        under = _number(5, parent) if parent else b""
        self.packet(_SEQUENCE + _nested(60, _number(1, uuid) + _text(2, name) + under + ordered))
        return uuid

    def label(self, name: str, category: str) -> bytes:
        iids = self.intern(_EVENT_NAMES, name), self.intern(_CATEGORIES, category)
        return _number(10, iids[0]) + _number(3, iids[1])

    def _arg(self, name: str, value: object) -> bytes:
        if isinstance(value, int):
            encoded = _number(4, value % 2**64)
        elif isinstance(value, float):
            encoded = _short(5 << 3 | 1) + struct.pack("<d", value)
        else:
            encoded = _number(17, self.intern(_STRINGS, str(value)))
        return _nested(4, _number(1, self.intern(_ARG_NAMES, name)) + encoded)

    def args(self, values: Mapping[str, object]) -> bytes:
        """An unknown figure is left out."""
        return b"".join(self.arg(*pair) for pair in values.items() if pair[1] not in (None, ""))


def _event(track: int, kind: int, time: bytes, content: bytes = b"") -> bytes:
    event = _nested(11, _number(9, kind) + _number(11, track) + content)
    return _nested(1, _USES_INTERNED + event + _varint(8 << 3) + time)


def report_perfetto(report: Report) -> bytes:
    if not report.measured:
        raise TenspeedError(
            f"{report.trace.sources[0]}: a plan has no times, and so no timeline. Leave out "
            "--perfetto; --html takes a plan."
        )
    writer = _Writer()
    rows, placed = kernels(report)
    details, outline = list(_details(writer, report)), spans(report)
    root = writer.track("Chips, each from its first op" if placed else "Chips, gaps unknown")
    for (chip,), lane in rows.group_by("chip", maintain_order=True):
        _spans(writer, partial(writer.track, f"Chip {chip} regions", root), lane, outline)
        _ops(writer, partial(writer.track, f"Chip {chip}", root), lane, details)
    return bytes(writer.out)


def _details(writer: _Writer, report: Report) -> Iterator[bytes]:
    """The name and arguments of each selected op."""
    names = fields.names(Shown.PERFETTO)

    @cache
    def shared(
        findings: str, desc: int, name: str, category: str, warning: str | None, *values: object
    ) -> bytes:
        op = report.trace.descriptions[desc]
        args = {
            "op_code": name,
            "findings": findings,
            **dict(zip(names, values, strict=True)),
            "inputs": tensor_text(op.inputs),
            "outputs": tensor_text(op.outputs),
            "warning": warning,
            "attributes": op.attribute_text,
        }
        return writer.label(short_name(name), category) + writer.args(args)

    titles = defaultdict(list)
    places = dict(report.in_scope.select("id", "position").iter_rows())
    for finding in report.findings:
        for row_id in finding.op_ids:
            titles[places.get(row_id)].append(finding.title)
    warning = pl.coalesce(
        pl.when("shapes_doubtful").then(pl.lit("Its shapes may be an earlier call's")),
        pl.when("beats_floor").then(pl.lit("It beats its floor, so that is wrong")),
    )
    ops = report.selected.select("position", "desc", "name", "category", warning, *names)
    for position, *values in ops.iter_rows():
        yield shared("; ".join(titles.get(position, ())), *values)


def _ops(writer: _Writer, new_track: _NewTrack, lane: pl.DataFrame, details: list[bytes]) -> None:
    """Slices on a track must nest, so a kernel that overlaps another goes to a further track."""
    free_at: dict[int, int] = {}
    id_arg = _nested(4, _number(1, writer.intern(_ARG_NAMES, "id")) + _varint(4 << 3) + _BLANK)

    @cache
    def fixed(track: int, detail: bytes) -> tuple[bytes, bytes]:
        """An op's two packets, up to the id and start that end one, and the end of the other."""
        begin = _event(track, _BEGIN, _BLANK, detail + id_arg)
        return begin[: -_ID_AND_START.size], _event(track, _END, _BLANK)[: -len(_BLANK)]

    end_ns = col("start_ns") + col("kernel_ns")
    numbers = lane.select(
        "op", "start_ns", end=end_ns, a=_wide(col("id")), b=_wide(col("start_ns")), c=_wide(end_ns)
    )
    for op, start, end, wide_id, wide_start, wide_end in numbers.iter_rows():
        track = next((t for t, free in free_at.items() if free <= start), None)
        track = track or new_track()
        free_at[track] = end
        opening, closing = fixed(track, details[op])
        writer.out += opening + _ID_AND_START.pack(wide_id, 8 << 3, wide_start)
        writer.out += closing + wide_end.to_bytes(len(_BLANK), "little")


def _wide(number: pl.Expr) -> pl.Expr:
    """A varint padded to eight bytes, which leaves the length of its packet the same for all."""
    # Each byte holds 7 bits of the number, lowest first; _BLANK adds the continuation bits.
    number = number.clip(0, 2**56 - 1).cast(pl.UInt64)
    groups = (number // 128**n % 128 * pl.lit(256**n, pl.UInt64) for n in range(8))
    return pl.sum_horizontal(groups) + int.from_bytes(_BLANK, "little")


def _spans(
    writer: _Writer, new_track: _NewTrack, lane: pl.DataFrame, outline: list[OpSpan]
) -> None:
    """Each runs from its first kernel to its last, or to the next kernel if that overlaps."""
    lane = lane.sort("position")
    positions = lane["position"].to_list()
    starts = lane["start_ns"].cum_max().to_list()
    ends = lane.select(col("start_ns") + col("kernel_ns")).to_series().to_list()
    ends = list(map(min, accumulate(ends, max), [*starts[1:], float("inf")]))
    track = 0
    closing: list[int] = []  # the ends of the spans that are open
    for span in outline:
        first, stop = bisect_left(positions, span.first), bisect_right(positions, span.last)
        if first < stop:
            track = track or new_track()
            while len(closing) > span.depth:
                writer.out += _event(track, _END, _varint(closing.pop()))
            label = writer.label(span.name, "region")
            writer.out += _event(track, _BEGIN, _varint(starts[first]), label)
            closing.append(ends[stop - 1])
    for end in reversed(closing):
        writer.out += _event(track, _END, _varint(end))
