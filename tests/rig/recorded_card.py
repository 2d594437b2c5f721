"""Plays a card under the real profiler: writes the raw logs that tt-metal would for given ops.

It measures nothing. A duration is whatever the caller, or a recorded trace, says it is.

After `make rig` and `source .venv-rig/env.sh`, a test plays an op like this:

    import recorded_card as card

    def test_relu():
        card.run(card.op("UnaryDeviceOperation", kernel_ns=1800))

It writes device data at once, so a real crash loses more. Its capture tool exits at once, where the
real one can take two minutes. It cannot play counters, analysis types, a real overflow or
`ttnn.ReadDeviceProfiler`.
"""

import csv
import itertools
import json
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ttnn
from tracy.common import PROFILER_LOGS_DIR as LOGS

Row = Mapping[str, str]
Op = Sequence[Row]  # one row per chip

CALL = "call"  # in a row, the number that ttnn gave its op; without it, ops are counted here
KERNEL = "DEVICE KERNEL DURATION [ns]"
GAP = "OP TO OP LATENCY [ns]"
SKEW = "DEVICE KERNEL FIRST TO LAST START [ns]"
GHZ = {"wormhole_b0": 1.0, "blackhole": 1.35}
FIRMWARE_LEAD_NS = 400

_started = time.monotonic_ns()
_calls = itertools.count(1)
_device_ns: dict[int, int] = defaultdict(lambda: 10**12)
_traces: list[list[tuple[int, Op]]] = []
_replays: Counter[int] = Counter()


def op(name: str, kernel_ns: int, gap_ns: int = 700, chip: int = 0) -> Op:
    """Describe an op without tensors."""
    return [{"OP CODE": name, "DEVICE ID": str(chip), KERNEL: str(kernel_ns), GAP: str(gap_ns)}]


def recorded(path: Path) -> list[Op]:
    """Read the device ops of an ops CSV whose call counts are 1024 * call + chip."""
    ops: dict[int, list[Row]] = defaultdict(list)
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["OP TYPE"] == "tt_dnn_device":
                ops[int(row["GLOBAL CALL COUNT"]) // 1024].append(row)
    return list(ops.values())


def run(*ops: Op) -> None:
    """Dispatch and execute each op, as an eager model does."""
    for rows in ops:
        call = _dispatch(rows)
        for row in rows:
            _execute(call, row)


def capture(ops: Sequence[Op]) -> int:
    """Record ops into a Metal trace without executing them, and return its id."""
    trace = len(_traces)
    _mark("BEGIN", trace, ops)
    _traces.append([(_dispatch(rows), rows) for rows in ops])
    _mark("END", trace, ops)
    return trace


def replay(trace: int, timings: Sequence[Op] | None = None) -> None:
    """Execute a captured trace, with the times in `timings` if they are to differ."""
    calls, captured = zip(*_traces[trace], strict=True)
    _replays[trace] += 1
    _mark("REPLAY", trace, captured)
    for call, rows in zip(calls, timings or captured, strict=True):
        for row in rows:
            _execute(call, row, trace, _replays[trace])


def _now() -> int:
    return time.monotonic_ns() - _started


def _append(name: str, line: str) -> None:
    with (LOGS / name).open("a", encoding="utf-8") as file:
        file.write(line + "\n")


def _message(text: str, color: int = 0) -> None:
    _append("spool_messages", f"{text};{_now()}")


def _mark(event: str, trace: int, ops: Iterable[Op]) -> None:
    for chip in sorted({int(row["DEVICE ID"]) for rows in ops for row in rows}):
        _message(f"`TT_METAL_TRACE_{event}: {chip}, {trace}`")


def _tensors(row: Row, side: str) -> list[dict[str, Any]]:
    tensors: list[dict[str, Any]] = []
    while row.get((prefix := f"{side}_{len(tensors)}_") + "LAYOUT"):
        _, chip, buffer, layout = row[prefix + "MEMORY"].split("_", 3)
        memory = {"buffer_type": buffer, "memory_layout": layout}
        tensors.append(
            {
                "shape": {axis: row[f"{prefix}{axis}_PAD[LOGICAL]"] for axis in "WZYX"},
                "layout": row[prefix + "LAYOUT"],
                "dtype": row[prefix + "DATATYPE"],
                "storage_type": {"device_id": int(chip), "memory_config": memory},
            }
        )
    return tensors


def _dispatch(rows: Op) -> int:
    call = int(rows[0].get(CALL) or next(_calls))
    for row in rows:
        chip, name = int(row["DEVICE ID"]), row["OP CODE"]
        count, start = 1024 * call + chip, _now()
        program = {
            "op_code": name,
            "attributes": row.get("ATTRIBUTES", ""),
            "math_fidelity": row.get("MATH FIDELITY", ""),
            "input_tensors": _tensors(row, "INPUT"),
            "output_tensors": _tensors(row, "OUTPUT"),
        }
        digest = zlib.crc32(json.dumps(program).encode())
        described = program | {
            "global_call_count": count,
            "op_type": "tt_dnn_device",
            "device_id": chip,
            "op_hash": digest,
        }
        header = f'TT_DNN_DEVICE_OP: "{name}", {digest}, {chip}, false, {count}'
        _message(f"`{header} ->\n{json.dumps(described)}`")
        _append(
            "spool_zones", f'TT_DNN_DEVICE_OP,op.cpp,1,,"id:{count}",{start},{_now() - start},1,'
        )
    return call


def _execute(call: int, row: Row, trace: int | str = "", replay_id: int | str = "") -> None:
    chip, kernel, gap = int(row["DEVICE ID"]), int(row[KERNEL]), int(row[GAP] or 0)
    arch = row.get("DEVICE ARCH") or "wormhole_b0"
    start = _device_ns[chip] + gap
    _device_ns[chip] = start + kernel
    cells = {
        "GLOBAL CALL COUNT": 1024 * call + chip,
        "METAL TRACE ID": trace,
        "METAL TRACE REPLAY SESSION ID": replay_id,
        "DEVICE ID": chip,
        "DEVICE ARCH": arch,
        "CORE COUNT": row.get("CORE COUNT", 64),
        "AVAILABLE WORKER CORE COUNT": row.get("AVAILABLE WORKER CORE COUNT", 64),
        "DEVICE FW START CYCLE": round((start - FIRMWARE_LEAD_NS) * GHZ[arch]),
        "DEVICE FW END CYCLE": round((start + kernel) * GHZ[arch]),
        "DEVICE FW DURATION [ns]": kernel + FIRMWARE_LEAD_NS,
        KERNEL: kernel,
        "DEVICE BRISC KERNEL DURATION [ns]": kernel,
        SKEW: row.get(SKEW, 300),
        GAP: gap,
    }
    report = "cpp_device_perf_report.csv"
    if not (LOGS / report).exists():
        _append(report, ",".join(cells))
    _append(report, ",".join(map(str, cells.values())))


# The PyPI build of ttnn has no Tracy client, so tracy.signpost() would go nowhere.
ttnn.tracy_message = _message
