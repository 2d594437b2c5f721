"""Tips for one matmul, by what binds it."""

import re

from tenspeed.cost.matmul import best_subblock, dims, keeping_fidelity
from tenspeed.cost.work import Work
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description
from tenspeed.ops.settings import block_names

LOW_FLOPS_PERCENT = 40  # below this, a DRAM-bound op can afford more passes
_FIDELITIES = ("LoFi", "HiFi2", "HiFi3", "HiFi4")
_SETS_A_GRID = re.compile("program.config|more cores")
_WIDE = ("FLOAT32", "BFLOAT16", "BFLOAT8_B")


def fidelity_excess(op: Description) -> tuple[int, str] | None:
    """How many steps above (or below) what its types call for the fidelity is, and what that is."""
    if len(op.inputs) < 2 or not op.outputs or op.fidelity not in _FIDELITIES:
        return None
    left, right, result = (t.dtype for t in (*op.inputs[:2], op.outputs[0]))
    if not {left, right, result} <= {*_WIDE, "BFLOAT4_B"}:
        return None
    if left in ("FLOAT32", "BFLOAT16"):
        needed = "HiFi4" if result in _WIDE else "HiFi2"
    else:
        needed = "HiFi2" if right in _WIDE else "LoFi"
    return _FIDELITIES.index(op.fidelity) - _FIDELITIES.index(needed), needed


def tips(
    op: Description, work: Work, bound: str | None, cores: int, available: int, low_flops: bool
) -> list[str]:
    if op.is_sparse and work.flops is None:
        return ["Give --active-experts to get this sparse matmul's rates"]
    if bound is None:
        return []
    found = []
    enough_cores = {"FLOP": available, "SLOW": available / 2}.get(bound, 0)
    if bound in ("DRAM", "BOTH") and not (work.dram_sharded or op.is_sparse):
        found.append(_less_dram_time(op))
    if cores < enough_cores and not work.dram_sharded:
        found.append(f"Spread it over more cores: it uses {cores} of {available}")
    if bound == "SLOW":
        if op.inputs[0].in_dram:
            # Else ttnn may choose blocks that are four times slower (tt-metal issue 56976).
            has_grid = op.matmul.program or op.matmul.has_core_grid or not op.is_plain_matmul
            grid = "" if has_grid else ", but only with a core_grid or a program_config"
            found.append(f"Keep input 0 in L1 if it fits (it is {op.inputs[0].memory}){grid}")
        found += _blocking(op, work)
    if keeping_fidelity(op) and not op.matmul.program and any(map(_SETS_A_GRID.search, found)):
        found[-1] += f".{keeping_fidelity(op)}".removesuffix(".")

    excess, needed = fidelity_excess(op) or (0, "")
    if excess > 0:
        found.append(f"{needed} is enough for these types, and is faster than {op.fidelity}")
    elif excess < 0 and (bound == "SLOW" or (bound != "FLOP" and low_flops)):
        found.append(
            f"{op.fidelity} drops bits of these types; {needed} keeps them, if that matters"
        )
    elif bound == "SLOW" and needed == "HiFi4":
        found.append("HiFi2 doubles the peak, at the cost of the lowest bit of input 0")
    return found


def _less_dram_time(op: Description) -> str:
    shape = dims(op, padded=True)
    if shape and shape.batch * shape.m <= TILE and op.inputs[1].in_dram:  # ttnn takes no more rows
        return (
            "Try a DRAM-sharded program config, with the weights width-sharded in DRAM, and the "
            "input and the output in L1. Time it: it can be slower, above all on Blackhole"
        )
    return "DRAM limits it: narrower types move fewer bytes, if accuracy allows"


def _blocking(op: Description, work: Work) -> list[str]:
    minimal, settings = op.is_minimal, op.matmul
    inner, height, width = block_names(minimal)
    given = {inner: settings.inner_block, height: settings.subblock_h, width: settings.subblock_w}
    sizes = {name: size for name, size in given.items() if size is not None}
    if not sizes and minimal:
        return ["Its default blocks are large; try others in a ttnn.MinimalMatmulConfig"]
    if not sizes and not work.dram_sharded:
        instead = ", in place of core_grid," * settings.has_core_grid
        return [f"Pass a program_config{instead} to set {inner} and the subblock"]
    found = []
    shape = dims(op, padded=True)
    if sizes.get(inner, 0) < 2 and shape and shape.k > TILE:
        rule = "" if minimal else f", dividing K's {shape.k // TILE} tiles"
        found.append(f"Raise {inner} to 2 or more{rule} (it is {sizes.get(inner, 'not set')})")
    can_grow = best_subblock(op) != (1, 1)
    if not work.dram_sharded and sizes.get(height, 0) * sizes.get(width, 0) < 2 and can_grow:
        found.append(f"Make {height} x {width} at least 2, dividing the output block")
    return found or [f"The blocking is sound ({', '.join(f'{k}={v}' for k, v in sizes.items())})"]
