"""`--perfetto`, read back with the official schema."""

import json
from collections import defaultdict, namedtuple
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

import made
from made import eager, matmul, op, signpost

Slice = namedtuple("Slice", "name start end depth category args")


def parse(content):
    """The slices under each track name. On every track, they must nest."""
    trace = Trace.FromString(content)
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size, "a field is not in the schema"
    names, texts, clocks = {}, {}, defaultdict(int)
    stacks, slices = defaultdict(list), defaultdict(list)
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        for table, entries in packet.interned_data.ListFields():
            for entry in entries:
                texts[table.name, entry.iid] = getattr(entry, "name", None) or entry.str.decode()
        if packet.HasField("track_descriptor"):
            names[packet.track_descriptor.uuid] = packet.track_descriptor.name
        if not packet.HasField("track_event"):
            continue
        event, stack = packet.track_event, stacks[packet.track_event.track_uuid]
        assert packet.timestamp >= clocks[event.track_uuid]
        clocks[event.track_uuid] = packet.timestamp
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            stack.append(packet)
            continue
        assert event.type == TrackEvent.TYPE_SLICE_END
        opening = stack.pop()
        begin, args = opening.track_event, {}
        for arg in begin.debug_annotations:
            value = getattr(arg, arg.WhichOneof("value"))
            text = (
                arg.HasField("string_value_iid") and texts["debug_annotation_string_values", value]
            )
            args[texts["debug_annotation_names", arg.name_iid]] = text or value
        name = texts["event_names", begin.name_iid]
        category = texts["event_categories", begin.category_iids[0]]
        one = Slice(name, opening.timestamp, packet.timestamp, len(stack), category, args)
        slices[names[event.track_uuid]].append(one)
    assert not any(stacks.values())
    return {name: sorted(found, key=lambda s: (s.start, s.depth)) for name, found in slices.items()}


@pytest.fixture
def perfetto(cli):
    def run(rows, *flags, **options):
        cli("report", made.write("t.csv", rows, **options), "--perfetto", "t.pftrace", *flags)
        return parse(Path("t.pftrace").read_bytes())

    return run


def outline(slices):
    return [one[:4] for one in slices]


def test_each_chip_has_a_track_with_its_own_times(perfetto):
    tracks = perfetto(eager(op("Relu", {0: 5000, 1: 7000}), op("Gelu", {0: 2000, 1: 3000})))
    assert {name: outline(slices) for name, slices in tracks.items()} == {
        "Chip 0": [("Relu", 0, 5000, 0), ("Gelu", 8000, 10_000, 0)],
        "Chip 1": [("Relu", 0, 7000, 0), ("Gelu", 8000, 11_000, 0)],
    }
    assert [one.args["id"] for one in tracks["Chip 1"]] == [3, 5]


def test_an_op_carries_its_details_and_findings(perfetto):
    rows = eager(matmul(1024, 1024, 1024, 5_000_000, CORE_COUNT=2, attributes={"note": "é"}))
    [one] = perfetto(rows)["Chip 0"]
    assert (one.name, one.category) == ("Matmul", "Compute")
    assert one.args["op_code"] == "MatmulDeviceOperation"
    assert one.args["cores"] == 2
    assert one.args["floor_ns"] == pytest.approx(3 * 2 * 1024**2 / 288)
    assert one.args["outputs"] == "1024x1024 BFLOAT16 TILE DRAM_INTERLEAVED"
    assert "é" in one.args["attributes"]
    assert "Matmul" in one.args["findings"]


def test_an_unknown_floor_is_a_reason_and_not_a_number(perfetto):
    [one] = perfetto(eager(op("Relu", inputs=[], outputs=[])))["Chip 0"]
    assert "floor_ns" not in one.args
    assert one.args["floor_unknown"]


def test_regions_nest_and_one_that_crosses_another_is_cut(perfetto):
    a, b, c = (op(name, 9000) for name in ("Relu", "Gelu", "Silu"))
    marks = [signpost(title) for title in ("x_start", "y_start", "x_end", "y_end")]
    rows = eager(marks[0], a, marks[1], b, marks[2], c, marks[3])
    assert outline(perfetto(rows)["Chip 0 regions"]) == [
        ("x", 0, 19_000, 0),
        ("y", 10_000, 19_000, 1),
        ("y", 20_000, 29_000, 0),
    ]


def test_overlapping_ops_keep_their_times_and_do_not_nest(perfetto):
    rows = eager(
        *(signpost("x"), op("Relu", 10_000)),
        *(signpost("y"), op("Gelu", 10_000, gap=-4000), op("Silu", 1000)),
    )
    tracks = perfetto(rows)
    assert outline(tracks["Chip 0"]) == [
        ("Relu", 0, 10_000, 0),
        ("Gelu", 6000, 16_000, 0),
        ("Silu", 17_000, 18_000, 0),
    ]
    assert outline(tracks["Chip 0 regions"]) == [("x", 0, 6000, 0), ("y", 6000, 18_000, 0)]


def test_passes_are_regions_and_the_scope_is_kept(perfetto):
    run = made.Run()
    captured = run.capture(op("Relu"), op("Gelu"))
    rows = run.replay(captured).replay(captured).rows
    assert len(perfetto(rows)["Chip 0"]) == 2
    names = [one.name for one in perfetto(rows, "--all")["Chip 0 regions"]]
    assert names == ["Pass 1 (replay)", "Pass 2 (replay)"]


def test_without_cycles_or_gaps_ops_stand_end_to_end_and_it_says_so(perfetto):
    rows = eager(op("Relu", 5000), op("Gelu", 2000))
    tracks = perfetto(rows, drop=(made.START, made.END, made.GAP))
    assert outline(tracks["Chip 0"]) == [("Relu", 0, 5000, 0), ("Gelu", 5000, 7000, 0)]
    assert b"gaps unknown" in Path("t.pftrace").read_bytes()


def test_filters_choose_ops_and_chips(perfetto):
    rows = eager(op("Relu", {0: 5000, 1: 7000}), op("Gelu", {0: 2000, 1: 3000}))
    tracks = perfetto(rows, "--filter", "gelu", "--filter", "chip=0")
    assert list(tracks) == ["Chip 0"]
    assert outline(tracks["Chip 0"]) == [("Gelu", 8000, 10_000, 0)]
    assert perfetto(rows, "--filter", "nothing") == {}


def test_every_output_can_be_asked_for_at_once(cli):
    files = ("--csv", "a.csv", "--html", "a.html", "--perfetto", "a.pftrace")
    done = cli("report", made.write("t.csv", eager(op("Relu"))), "--json", *files)
    assert json.loads(done.out)["totals"]["ops"] == 1
    assert all(Path(name).stat().st_size for name in files[1::2])


@pytest.mark.parametrize("flag", ["--html", "--perfetto"])
def test_the_trace_is_never_overwritten(cli, flag):
    trace = made.write("t.csv", eager(op("Relu")))
    assert "is being read" in cli("report", trace, flag, trace, code=2).said
