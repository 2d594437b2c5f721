"""Write a made-up ops CSV: a small LLM decoding one token on four Wormhole chips.

Nothing here was measured. The run is eager and cold, then captured, then replayed three times,
in the profiler's layout.
"""

import argparse
import csv
import random
from dataclasses import dataclass
from pathlib import Path

CHIPS, LAYERS, REPLAYS = 4, 8, 3
BATCH, HIDDEN, QKV, HEADS, MLP, VOCAB = 8, 2048, 768, 512, 2048, 32_000
DRAM, L1, SHARDED = "DRAM_INTERLEAVED", "L1_INTERLEAVED", "L1_WIDTH_SHARDED"
COLUMNS = [
    *("OP CODE", "OP TYPE", "GLOBAL CALL COUNT", "DEVICE ID", "DEVICE ARCH", "ATTRIBUTES"),
    *("MATH FIDELITY", "CORE COUNT", "AVAILABLE WORKER CORE COUNT", "HOST START TS"),
    *("HOST END TS", "HOST DURATION [ns]", "DEVICE FW START CYCLE", "DEVICE FW END CYCLE"),
    *("OP TO OP LATENCY [ns]", "DEVICE FW DURATION [ns]", "DEVICE KERNEL DURATION [ns]"),
]
CELLS = [*(f"{axis}_PAD[LOGICAL]" for axis in "WZYX"), "LAYOUT", "DATATYPE", "MEMORY"]
SLOTS = ("INPUT_0", "INPUT_1", "INPUT_2", "OUTPUT_0")
COLUMNS += [f"{slot}_{cell}" for slot in SLOTS for cell in CELLS]
COLUMNS += ["METAL TRACE ID", "METAL TRACE REPLAY SESSION ID"]

Tensor = list[str]


@dataclass(frozen=True)
class Op:
    name: str
    microseconds: float
    cores: int
    inputs: list[Tensor]
    output: Tensor
    attributes: str = ""
    fidelity: str = "HiFi2"
    slow_chip: int | None = None


def tensor(
    y: int, x: int, memory: str = L1, dtype: str = "BFLOAT16", z: int = 1, w: int = 1
) -> Tensor:
    tiled = [f"{-(-size // 32) * 32}[{size}]" for size in (y, x)]
    return [f"{w}[{w}]", f"{z}[{z}]", *tiled, "TILE", dtype, f"DEV_0_{memory}"]


def matmul(k: int, n: int, microseconds: float, *, tuned: bool = True) -> Op:
    config = "std::nullopt"
    if tuned:
        config = "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig(in0_block_w=4;per_core_M=1)"
    weights = tensor(k, n, "DRAM_WIDTH_SHARDED" if tuned else DRAM, "BFLOAT8_B")
    memory = SHARDED if tuned else DRAM
    inputs, output = [tensor(BATCH, k, memory), weights], tensor(BATCH, n, memory)
    attributes = f"'program_config': '{config}'"
    return Op("MatmulDeviceOperation", microseconds, 56, inputs, output, attributes)


def model(tuned: bool) -> list[Op]:
    state, part, wide = tensor(BATCH, HIDDEN), tensor(BATCH, HIDDEN // CHIPS), tensor(BATCH, MLP)
    ring = f"'dim': '3'; 'num_links': '1'; 'ring_size': '{CHIPS}'; 'topology': 'Topology::Ring'"
    norm = Op("LayerNormDeviceOperation", 38, 1, [state], state, "'norm_type': 'RMSNORM'", "HiFi4")
    gather = Op("AllGatherAsyncDeviceOperation", 14, 4, [part], state, ring, "")
    scatter = Op("ReduceScatterMinimalAsyncDeviceOperation", 19, 6, [state], part, ring)
    add = Op("BinaryNgDeviceOperation", 2.4, 16, [part, part], part, "'binary_op_type': 'ADD'")
    heads, cache = tensor(8, 64, z=BATCH), tensor(1024, 64, DRAM, "BFLOAT8_B", z=2, w=BATCH)
    at = f"'is_causal': 'true'; 'cur_pos': '{{{'; '.join(['1023'] * BATCH)}}}'"
    layer = [
        *(gather, norm, matmul(HIDDEN, QKV, 8.1)),
        Op("NLPCreateQKVHeadsDecodeDeviceOperation", 6, BATCH, [tensor(BATCH, QKV)], heads),
        Op("RotaryEmbeddingLlamaDeviceOperation", 3.5, BATCH, [heads], heads),
        Op("PagedUpdateCacheDeviceOperation", 5.2, BATCH, [cache, heads], cache),
        Op("SdpaDecodeDeviceOperation", 24, 56, [heads, cache, cache], heads, at, slow_chip=2),
        Op("NLPConcatHeadsDecodeDeviceOperation", 4.4, BATCH, [heads], tensor(BATCH, HEADS)),
        *(matmul(HEADS, HIDDEN, 5.6), scatter, add, gather, norm),
        *(matmul(HIDDEN, MLP, 19), matmul(HIDDEN, MLP, 19)),
        Op("BinaryNgDeviceOperation", 4.1, 56, [wide, wide], wide, "'binary_op_type': 'MUL'"),
        *(matmul(MLP, HIDDEN, 19 if tuned else 52, tuned=tuned), scatter, add),
    ]
    table, logits = tensor(VOCAB, HIDDEN // CHIPS, DRAM), tensor(BATCH, VOCAB // CHIPS, DRAM)
    tokens = tensor(1, BATCH, DRAM, "UINT32")
    return [
        Op("EmbeddingsDeviceOperation", 9, 1, [tokens, table], part, fidelity=""),
        *layer * LAYERS,
        *(gather, norm, matmul(HIDDEN, VOCAB // CHIPS, 168, tuned=False)),
        Op("ArgMaxDeviceOperation", 95, 56, [logits], tokens, fidelity=""),
    ]


class Run:
    """The rows of a run, in the order that the profiler writes them."""

    def __init__(self, seed: int) -> None:
        self.rows: list[dict[str, object]] = []
        self.random = random.Random(seed)
        self.now = 0  # ns, which at 1 GHz are cycles
        self.ends = [0] * CHIPS

    def signpost(self, title: str) -> None:
        self.rows.append({"OP CODE": title, "OP TYPE": "signpost", "HOST START TS": self.now})

    def dispatch(self, op: Op, call: int, chip: int) -> dict[str, object]:
        row: dict[str, object] = {
            "OP CODE": op.name,
            "OP TYPE": "tt_dnn_device",
            "GLOBAL CALL COUNT": 1024 * call + chip,
            "DEVICE ID": chip,
            "ATTRIBUTES": f"{{{op.attributes}}}",
            "MATH FIDELITY": op.fidelity,
            "HOST START TS": self.now + chip,
            "HOST END TS": self.now + chip + 3000,
            "HOST DURATION [ns]": 3000,
        }
        for slot, cells in [*zip(SLOTS, op.inputs, strict=False), (SLOTS[-1], op.output)]:
            row |= {f"{slot}_{title}": cell for title, cell in zip(CELLS, cells, strict=True)}
        return row

    def execute(self, op: Op, wait_ns: int) -> list[dict[str, object]]:
        """The device's figures for each chip. All chips start together."""
        start, figures = self.now + wait_ns, []
        for chip in range(CHIPS):
            slowdown = 1.8 if chip == op.slow_chip else 1
            kernel = int(1000 * op.microseconds * slowdown * self.random.uniform(0.98, 1.02))
            origin = (chip + 1) * 10**9
            figures.append(
                {
                    "DEVICE ARCH": "wormhole_b0",
                    "CORE COUNT": op.cores,
                    "AVAILABLE WORKER CORE COUNT": 56,
                    "DEVICE FW START CYCLE": origin + start - 400,
                    "DEVICE FW END CYCLE": origin + start + kernel + 100,
                    "OP TO OP LATENCY [ns]": start - (self.ends[chip] or start),
                    "DEVICE FW DURATION [ns]": kernel + 500,
                    "DEVICE KERNEL DURATION [ns]": kernel,
                }
            )
            self.ends[chip] = start + kernel
        self.now = max(self.ends)
        return figures


def write(path: Path, seed: int = 0, tuned: bool = False, ops: list[Op] | None = None) -> None:
    ops, run = ops or model(tuned), Run(seed)
    for call, op in enumerate(ops, 1):
        figures = run.execute(op, 40_000 if op in ops[: call - 1] else 600_000_000)
        run.rows += [run.dispatch(op, call, chip) | figures[chip] for chip in range(CHIPS)]
    captured = [
        [run.dispatch(op, call, chip) for chip in range(CHIPS)]
        for call, op in enumerate(ops, len(ops) + 1)
    ]
    run.rows += [row for rows in captured for row in rows]
    run.signpost("start")
    for replay in range(1, REPLAYS + 1):
        run.now += 300_000
        times = [run.execute(op, 800) for op in ops]
        ids = {"METAL TRACE ID": 0, "METAL TRACE REPLAY SESSION ID": replay}
        for chip in range(CHIPS):
            run.rows += [c[chip] | t[chip] | ids for c, t in zip(captured, times, strict=True)]
    run.signpost("stop")

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(run.rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the noise, for another run")
    parser.add_argument("--tuned", action="store_true", help="shard one matmul, which is faster")
    write(**vars(parser.parse_args()))
