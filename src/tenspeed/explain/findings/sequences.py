"""Runs of ops that ttnn has one op for.

The file does not say which tensor an op read, so an op is taken to read the one before it when
their sizes agree.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from tenspeed.cost.matmul import dims
from tenspeed.cost.tuned import DRAM_REACHED, FLOP_REACHED, LAUNCH_NS
from tenspeed.explain.findings.model import UNSURE, Claim, Site, left_of
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description, Tensor
from tenspeed.ops.names import is_conversion
from tenspeed.units import duration

_ACTIVATIONS = re.compile(r"\b(RELU6?|GELU|SILU|SIGMOID|TANH)\b")
_ATTENTION_START_NS = 3 * LAUNCH_NS  # a judgement: it sets up two matmuls and a softmax
_ROLES = {"matmul": "M", "softmax": "S", "elementwise": "e"}
_LAYOUT_ROLES = {"Reshape": "r", "Transpose": "t", "Permute": "t"}


def _role(site: Site) -> str:
    if site.family in _ROLES:
        return _ROLES[site.family]
    if is_conversion(site.name) or site.name.startswith(("Move", "Repeat")):
        return "c"
    return _LAYOUT_ROLES.get(site.name.removesuffix("View"), "-")


def _matches(pattern: str, sites: list[Site]) -> Iterator[list[Site]]:
    roles = {name: _role(site) for name, site in {s.name: s for s in sites}.items()}
    for found in re.finditer(pattern, "".join(roles[site.name] for site in sites)):
        yield sites[found.start() : found.end()]


def _feeds(first: Site, second: Site) -> bool:
    made, read = first.op.outputs[:1], second.op.inputs[:1]
    return bool(made and read) and made[0].elements == read[0].elements > 0


def _streaming_ns(site: Site, *tensors: Tensor) -> float:
    """What a tuned op takes to move those of the tensors that are in DRAM."""
    size = sum(tensor.bytes or 0 for tensor in tensors if tensor.in_dram)
    return size / site.board.dram_gbps / DRAM_REACHED if site.board else 0


def unfused_attention(sites: list[Site]) -> Iterator[Claim]:
    # Between the two matmuls: the scale, the mask, conversions, and V's turn into heads.
    for run in _matches("M[ec]{0,6}S[ecrt]{0,8}M", sites):
        scores, softmax, values = run[0], next(s for s in run if s.family == "softmax"), run[-1]
        if not all(site.tunable for site in (scores, softmax, values)):
            continue
        if not (_feeds(scores, softmax) and _feeds(softmax, values) and len(values.op.inputs) > 1):
            continue
        first, second = dims(scores.op, padded=True), dims(values.op, padded=True)
        # An MLP has no such symmetry: only attention brings the width back to the head's.
        if not (first and second) or second.n > 2 * first.k or second.k != first.n:
            continue
        if second.batch == 1 and first.m != first.n:  # a router: it has no heads, and no sequence
            continue
        size = softmax.op.inputs[0].elements
        inside = [s for s in run if s in (scores, values) or _size(s.op) == size]
        matrix = sum(s.floor.times_ns.get("FLOP", 0) for s in (scores, values))
        streamed = (*scores.op.inputs[:2], values.op.inputs[1], *values.op.outputs[:1])
        busiest = max(
            matrix / FLOP_REACHED["attention"],
            softmax.tuned["cores"],
            _streaming_ns(scores, *streamed),
        )
        yield Claim(
            "Attention spelt out op by op",
            inside,
            left_of(inside) - _ATTENTION_START_NS - busiest,
            f"IDs {scores.ids[0]} to {values.ids[0]} take {duration(left_of(inside))}, and write "
            f"the {softmax.work.shape} scores out in between.",
            "Use ttnn.transformer.scaled_dot_product_attention, with its scale and attn_mask.",
            changes_numerics=True,
            by_op=False,
        )


def _size(op: Description) -> int:
    return op.inputs[0].elements if op.inputs else 0


def unfused_heads(sites: list[Site]) -> Iterator[Claim]:
    for run in _matches("r[rtc]*t|t[tc]*r", sites):
        run = [site for site in run if site.sound and site.op.inputs and site.op.outputs]
        reshapes = [s for s in run if _role(s) == "r" and _regroups_heads(s.op)]
        turns = [s for s in run if _role(s) == "t"]
        if not reshapes or not any(_swaps_heads(s.op) for s in turns):
            continue
        inside = reshapes + turns
        one_op = LAUNCH_NS + len(reshapes) * max(s.tuned_ns for s in inside)
        yield Claim(
            "Heads split and joined by reshape and transpose",
            inside,
            left_of(inside) - one_op,
            f"{len(inside)} ops from ID {run[0].ids[0]} take {duration(left_of(inside))}.",
            "Use ttnn.transformer.split_query_key_value_and_split_heads on one fused QKV matmul, "
            "and ttnn.transformer.concatenate_heads after attention.",
            by_op=False,
        )


def _regroups_heads(op: Description) -> bool:
    source, result = op.inputs[0], op.outputs[0]
    return _cuts_heads(source, result) or _cuts_heads(result, source)


def _cuts_heads(flat: Tensor, cut: Tensor) -> bool:
    """[.., S, H x D] against [.., S, H, D]."""
    if not (flat.shape and cut.shape):
        return False
    _, rows, heads, width = cut.shape
    return heads > 1 and width >= TILE and flat.shape[2:] == (rows, heads * width)


def _swaps_heads(op: Description) -> bool:
    if not (op.inputs and op.outputs and op.inputs[0].shape and op.outputs[0].shape):
        return False
    return op.inputs[0].shape[2] == op.outputs[0].shape[1]


def unfused_matmul(sites: list[Site]) -> Iterator[Claim]:
    for matmul, *after in _matches("Me{1,2}", sites):
        if not (matmul.sound and matmul.op.outputs) or "Sparse" in matmul.name:
            continue
        biased = len(matmul.op.inputs) > 2
        for site in after:
            if not (site.sound and _feeds(matmul, site)):
                break
            chain = site.op.setting("op_chain") or ""
            activation = _ACTIVATIONS.search(chain) if chain.count("op_type") <= 1 else None
            if activation:
                topic = "Activation after a matmul"
                change = (
                    "Set fused_activation in the matmul's program_config. The activation argument "
                    "of ttnn.linear fuses only when a core_grid is given too."
                )
            elif not biased and _adds_bias(site.op, matmul.op):
                topic, change = "Bias after a matmul", "Pass it as ttnn.linear(..., bias=)."
                biased = True
            else:
                break
            # The matmul must then do the arithmetic, which for ReLU and a bias is next to nothing.
            kept = site.tuned.get("cores", 0) if activation and "RELU" not in activation[1] else 0
            evidence = f"{site.timing}, straight after matmul {matmul.ids[0]}."
            yield Claim(topic, [site], site.left_ns - kept, evidence, change)
            if activation:
                break


def _adds_bias(op: Description, matmul: Description) -> bool:
    if not (op.setting("binary_op_type") or "").endswith("ADD") or len(op.inputs) < 2:
        return False
    result, row = matmul.outputs[0].shape, op.inputs[1].shape
    # An old file pads the bias to a tile of rows. One as large as the result may be a residual.
    return bool(result) and row != result and row in [(1, 1, n, result[3]) for n in (1, TILE)]


def shared_input(sites: list[Site]) -> Iterator[Claim]:
    for run in _matches("M{2,}", sites):
        for source, group in groupby(run, lambda s: s.op.inputs[:1] if s.tunable else ()):
            same = list(group)
            weights = {s.op.inputs[1].shape[:2] for s in same if len(s.op.inputs) > 1}
            # More than Q, K and V in a row are a loop or a sweep.
            if not source or len(same) not in (2, 3) or len(same) == len(sites):
                continue
            if weights != {(1, 1)}:
                continue
            again = LAUNCH_NS + _streaming_ns(same[0], *source)
            spare = sum(max(0, s.left_ns - (s.floor.ns or 0)) for s in same)
            yield Claim(
                "Matmuls that share an input",
                same,
                min((len(same) - 1) * again, UNSURE * spare),
                f"{len(same)} in a row from ID {same[0].ids[0]} read a {source[0].size_text}.",
                "If it is one tensor, join the weights for one ttnn.linear, and split the result.",
            )
