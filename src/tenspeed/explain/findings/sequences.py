"""Runs of ops that ttnn has one op for.

Each op gets a letter for its role, and a rule looks for a regular expression in those letters:
a matmul, an add and a ReLU are `Mee`.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from tenspeed.cost.matmul import dims
from tenspeed.explain.findings import savings
from tenspeed.explain.findings.cause import Cause, Site
from tenspeed.explain.findings.dataflow import flows_through, share_input
from tenspeed.explain.findings.wording import timing, total
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description, Tensor
from tenspeed.ops.family import Family

_ROLES = {Family.MATMUL: "M", Family.SOFTMAX: "S", Family.ELEMENTWISE: "e"}
# Before the softmax come the scale, the mask and conversions, and after it V's turn into heads.
# Each may take a few ops; with more in between, the two matmuls are likely unrelated.
_ATTENTION = "M[ec]{0,6}S[ecrt]{0,8}M"
_WIDEST_VALUES = 2  # V's width over Q's. An MLP's second matmul widens far more
_MOST_SIBLINGS = 3  # Q, K and V; more like matmuls in a row are a loop or a sweep


def _role(op: Description) -> str:
    """Also `c` for a conversion or copy, `r` for a reshape and `t` for a transpose."""
    if op.family in _ROLES:
        return _ROLES[op.family]
    if op.is_conversion or op.duplicates:
        return "c"
    return "r" if op.is_reshape else "t" if op.is_transpose else "-"


def _matches(pattern: str, sites: Sequence[Site]) -> Iterator[Sequence[Site]]:
    roles = {name: _role(op) for name, op in {site.name: site.op for site in sites}.items()}
    for found in re.finditer(pattern, "".join(roles[site.name] for site in sites)):
        yield sites[found.start() : found.end()]


def unfused_attention(sites: Sequence[Site]) -> Iterator[Cause]:
    for run in _matches(_ATTENTION, sites):
        middle = [site.family for site in run].index(Family.SOFTMAX)
        scores, softmax, values = run[0], run[middle], run[-1]
        if not all(site.tunable for site in (scores, softmax, values)):
            continue
        chained = flows_through(run[: middle + 1]) and flows_through(run[middle:])
        if not (chained and _have_attentions_shapes(scores.op, values.op)):
            continue
        elements = softmax.op.inputs[0].elements
        on_scores = [s for s in run[1:-1] if s.op.inputs and s.op.inputs[0].elements == elements]
        yield Cause(
            "Attention spelt out op by op",
            [scores, *on_scores, values],
            (
                f"IDs {scores.ids[0]} to {values.ids[0]} take ",
                total,
                f", and write the {softmax.work.shape} scores out in between.",
            ),
            "Use ttnn.transformer.scaled_dot_product_attention, with its scale and attn_mask.",
            partial(savings.fused_attention, softmax_ns=softmax.tuned["cores"]),
            changes_numerics=True,
            by_op=False,
        )


def _have_attentions_shapes(scores: Description, values: Description) -> bool:
    """[S, D] x [D, S], and then [S, S] x [S, D]."""
    first, second = dims(scores, padded=True), dims(values, padded=True)
    if not (first and second):
        return False
    is_router = second.batch == 1 and first.m != first.n  # it has no heads, and no sequence
    return second.k == first.n and second.n <= _WIDEST_VALUES * first.k and not is_router


def unfused_heads(sites: Sequence[Site]) -> Iterator[Cause]:
    for found in _matches("r[rtc]*t|t[tc]*r", sites):
        run = [site for site in found if site.sound and _has_shapes(site.op)]
        reshapes = [site for site in run if site.op.is_reshape and _regroups_heads(site.op)]
        transposes = [site for site in run if site.op.is_transpose]
        if reshapes and any(_swaps_heads(site.op) for site in transposes):
            inside = reshapes + transposes
            yield Cause(
                "Heads split and joined by reshape and transpose",
                inside,
                (f"{len(inside)} ops from ID {run[0].ids[0]} take ", total, "."),
                "Use ttnn.transformer.split_query_key_value_and_split_heads on one fused QKV "
                "matmul, and ttnn.transformer.concatenate_heads after attention.",
                partial(savings.fused_heads, reshapes=len(reshapes)),
                by_op=False,
            )


def _has_shapes(op: Description) -> bool:
    return bool(op.inputs and op.outputs and op.inputs[0].shape and op.outputs[0].shape)


def _regroups_heads(op: Description) -> bool:
    source, result = op.inputs[0], op.outputs[0]
    return _cuts_heads(source, result) or _cuts_heads(result, source)


def _cuts_heads(flat: Tensor, cut: Tensor) -> bool:
    """[.., S, H x D] against [.., S, H, D]."""
    _, rows, heads, width = cut.shape
    return heads > 1 and width >= TILE and flat.shape[2:] == (rows, heads * width)


def _swaps_heads(op: Description) -> bool:
    """[.., S, H, D] to [.., H, S, D], or back."""
    return op.inputs[0].shape[2] == op.outputs[0].shape[1]


def unfused_matmul(sites: Sequence[Site]) -> Iterator[Cause]:
    for run in _matches("Me{1,2}", sites):
        matmul = run[0]
        if not matmul.sound or matmul.op.is_sparse:
            continue
        biased = len(matmul.op.inputs) > 2
        for at, site in enumerate(run[1:], 1):
            if not (site.sound and flows_through(run[: at + 1])):
                break
            evidence = (timing, f", straight after matmul {matmul.ids[0]}.")
            if matmul.op.matmul.has_activation:  # nothing can be fused after that
                break
            if activation := site.op.vector.activation:
                # The matmul must then do the arithmetic, which for ReLU is next to nothing.
                kept_ns = 0 if "RELU" in activation else site.tuned.get("cores", 0)
                yield Cause(
                    "Activation after a matmul",
                    [site],
                    evidence,
                    "Set fused_activation in the matmul's program_config. The activation argument "
                    "of ttnn.linear fuses only when a core_grid is given too.",
                    partial(savings.down_to, ns=kept_ns),
                    of_the_call=not matmul.is_inner,
                )
                break
            if biased or not _adds_bias(site.op, matmul.op):
                break
            biased, change = True, "Pass it as ttnn.linear(..., bias=)."
            yield Cause("Bias after a matmul", [site], evidence, change, savings.whole)


def _adds_bias(op: Description, matmul: Description) -> bool:
    if not op.vector.adds or len(op.inputs) < 2:
        return False
    result, added = matmul.outputs[0].shape, op.inputs[1].shape
    # An old file pads the bias to a tile of rows. One as large as the result may be a residual.
    return added != result and added in [(1, 1, rows, result[3]) for rows in (1, TILE)]


def shared_input(sites: Sequence[Site]) -> Iterator[Cause]:
    for run in _matches("M{2,}", sites):
        for source, group in groupby(run, lambda s: s.op.inputs[:1] if s.tunable else ()):
            siblings = list(group)
            is_benchmark = len(siblings) == len(sites)
            if not source or not 1 < len(siblings) <= _MOST_SIBLINGS or is_benchmark:
                continue
            plain_weights = all(site.op.inputs[1].shape[:2] == (1, 1) for site in siblings)
            if plain_weights and all(share_input(siblings[0], site) for site in siblings):
                join = "Join" if siblings[0].recorded else "If it is one tensor, join"
                lead = f"{len(siblings)} in a row from ID {siblings[0].ids[0]}"
                yield Cause(
                    "Matmuls that share an input",
                    siblings,
                    [f"{lead} read a {source[0].size_text}."],
                    f"{join} the weights for one ttnn.linear, and split the result.",
                    savings.joined_matmuls,
                )
