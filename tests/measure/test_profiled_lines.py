"""`profile` puts each op on its line: real ttnn and the real launcher, on a mock board."""

import json
from pathlib import Path

import pytest

import tenspeed

MODEL = """\
import mock_card, numpy, ttnn
mock_card.install(lambda op: 7000 if op.kwargs.get("transpose_b") else 1000)

def project(x):
    return ttnn.linear(x, x, transpose_b=True)

def forward(x):
    y = project(x)
    return y + x

def test_it():
    device = OPEN
    x = ttnn.Tensor(numpy.zeros((64, 64), "f"), ttnn.bfloat16).to(ttnn.TILE_LAYOUT).to(device)
    forward(x).reshape([32, 128])
    trace = ttnn.begin_trace_capture(device)
    forward(x)
    ttnn.end_trace_capture(device, trace)
    ttnn.execute_trace(device, trace)
    ttnn.execute_trace(device, trace)

if __name__ == "__main__":
    test_it()
"""
EIGHT = "ttnn.open_mesh_device(ttnn.MeshShape(2, 4))"


@pytest.mark.parametrize(
    ("board", "opening", "chips", "runner"),
    [("n150", "ttnn.open_device(device_id=0)", 1, "pytest"), ("t3000", EIGHT, 8, "python")],
    ids=["one chip", "eight"],
)
def test_eager_and_replayed_ops_have_their_lines(
    mock_card, cli, monkeypatch, board, opening, chips, runner
):
    mock_card(board)
    monkeypatch.setenv("RIG_UNTRIMMED", "1")
    Path("test_model.py").write_text(MODEL.replace("OPEN", opening))
    [csv] = json.loads(cli("profile", "--json", "--", runner, "test_model.py").out)["traces"]
    trace = tenspeed.load(csv)
    places = [trace.places[place] for place in trace.ops["place"]]
    assert [(p.call, [f.line for f in p.frames if f.line < 20]) for p in places] == [
        ("ttnn.linear", [5, 8, 14]),
        ("ttnn.add", [9, 14]),
        ("ttnn.Tensor.reshape", [14]),
        *[("ttnn.linear", [5, 8, 16]), ("ttnn.add", [9, 16])] * 2,
    ]
    assert places[1].frame[1:] == (9, "forward", "return y + x")
    assert places[1].frame.label == "test_model.py:9"
    assert trace.ops["kernel_ns"].to_list()[:2] == [7000, 1000]
    assert trace.rows["place"].count() == 7 * chips
