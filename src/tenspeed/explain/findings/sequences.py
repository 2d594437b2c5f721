"""Runs of ops that ttnn has one op for.

Each op gets a letter for its role, and a rule looks for a regular expression in those letters:
a matmul, an add and a ReLU are `Mee`.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from tenspeed.cost.matmul import dims, keeping_fidelity
from tenspeed.explain.findings import fusing, savings
from tenspeed.explain.findings.cause import Cause, Site
from tenspeed.explain.findings.dataflow import flows_through, share_input
from tenspeed.explain.findings.wording import timing, total
from tenspeed.hardware import TILE
from tenspeed.ops import choices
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
    by_name = {site.name: site for site in sites}
    roles = {name: _role(site.op) for name, site in by_name.items()}
    for found in re.finditer(pattern, "".join([roles[site.name] for site in sites])):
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
        # The fused op has no place for a soft cap, say, nor for anything done to the weights.
        after_softmax = [site for site in on_scores if site in run[middle + 1 :]]
        if any(site.op.vector.activation for site in on_scores) or softmax.op.vector.axes == "-2":
            continue
        if any(site.family is Family.ELEMENTWISE for site in after_softmax):
            continue
        obstacle = _against_fusing(scores.op, values.op)
        yield Cause(
            "Attention spelt out op by op",
            [scores, *on_scores, values],
            (
                f"IDs {scores.ids[0]} to {values.ids[0]} take ",
                total,
                f", and write the {softmax.work.shape} scores out in between.",
            ),
            "Use ttnn.transformer.scaled_dot_product_attention, with K not transposed, "
            "is_causal=False (its default is True), your scale (or 1.0) and any added mask as "
            f"attn_mask: it computes softmax(scale x QK + mask).{obstacle}",
            partial(savings.fused_attention, softmax_ns=softmax.tuned["cores"]),
            changes_numerics=True,
            by_op=False,
            edit=None if obstacle else partial(fusing.attention, [scores, *on_scores, values]),
        )


def _against_fusing(scores: Description, values: Description) -> str:
    """What ttnn would refuse, as a sentence that says how to get round it."""
    first, second = dims(scores, padded=False), dims(values, padded=False)
    assert first and second
    steps = []
    if first.k % TILE or first.k != second.n:
        width = _whole_tiles(max(first.k, second.n))
        steps.append(f"pad the heads of Q, K and V with zeros to a width of {width}")
    if any(tensor.dtype == "FLOAT32" for tensor in (*scores.inputs[:2], values.inputs[1])):
        steps.append("cast Q, K and V to bfloat16")
    return f" First {', and '.join(steps)}." if steps else ""


def _whole_tiles(width: int) -> int:
    return -(-width // TILE) * TILE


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
                "matmul, with transpose_key=False unless K is wanted transposed, and "
                f"ttnn.transformer.concatenate_heads after attention.{_padded_heads(reshapes)}",
                partial(savings.fused_heads, reshapes=len(reshapes)),
                by_op=False,
                edit=partial(fusing.heads, reshapes, transposes),
            )


def _padded_heads(reshapes: Sequence[Site]) -> str:
    width = min(t.shape[3] for t in (reshapes[0].op.inputs[0], reshapes[0].op.outputs[0]))
    if width % TILE == 0:
        return ""
    return (
        f" First pad each head from {width} to {_whole_tiles(width)}, with zeros in the weights, "
        "and keep attention's old scale."
    )


def _has_shapes(op: Description) -> bool:
    return bool(op.inputs and op.outputs and op.inputs[0].shape and op.outputs[0].shape)


def _regroups_heads(op: Description) -> bool:
    source, result = op.inputs[0], op.outputs[0]
    return _cuts_heads(source, result) or _cuts_heads(result, source)


def _cuts_heads(flat: Tensor, cut: Tensor) -> bool:
    """[B, S, H x D] against [B, S, H, D]. ttnn may have folded B into S on either side."""
    batch, rows, heads, width = cut.shape
    same_rows = batch * rows == math.prod(flat.shape[:3])
    return heads > 1 and width >= TILE and same_rows and flat.shape[3] == heads * width


def _swaps_heads(op: Description) -> bool:
    """[.., S, H, D] to [.., H, S, D], or back."""
    return op.inputs[0].shape[2] == op.outputs[0].shape[1]


def unfused_matmul(sites: Sequence[Site]) -> Iterator[Cause]:
    for run in _matches("Me{1,2}", sites):
        matmul = run[0]
        op = matmul.op
        if not (matmul.sound and (op.is_plain_matmul or op.is_minimal)) or len(op.inputs) < 2:
            continue
        biased, batched = len(op.inputs) > 2, op.inputs[1].shape[:2] not in ((), (1, 1))
        for at, site in enumerate(run[1:], 1):
            if not (site.sound and flows_through(run[: at + 1])) or _is_finished(matmul, site):
                break
            if (maker := run[at - 1].recorded) and maker.has_several_readers:
                break  # the others need the result as it is
            evidence = (timing, f", straight after matmul {matmul.ids[0]}.")
            edit = partial(fusing.into_matmul, run[: at + 1])
            if activation := site.op.vector.activation:
                if change := _how_to_fuse(matmul, batched=batched):
                    # The matmul must then do the arithmetic, which for ReLU is next to nothing.
                    is_cheap = "RELU" in activation
                    yield Cause(
                        "Activation after a matmul",
                        [site],
                        evidence,
                        "Move the bias into the matmul first. " * (at > 1)
                        + change
                        + " Time it: fused, it can be slower." * (not is_cheap),
                        partial(savings.down_to, ns=0 if is_cheap else site.tuned.get("cores", 0)),
                        of_the_call=not matmul.is_inner,
                        edit=edit,
                    )
                break
            # With a batch of weights, ttnn.linear adds the bias as an op of its own too.
            if biased or batched or not _adds_bias(site.op, op):
                break
            biased, change = True, _how_to_add_bias(op)
            yield Cause("Bias after a matmul", [site], evidence, change, savings.whole, edit=edit)


def _is_finished(matmul: Site, later: Site) -> bool:
    """Whether it has applied an activation already. Nothing can be fused after that."""
    settings = matmul.op.matmul
    if matmul.recorded and matmul.recorded.in_one_call_with(later.recorded):
        return False
    is_fused = settings.asks_activation and bool(matmul.recorded or settings.has_core_grid)
    return settings.has_activation or is_fused


def _how_to_fuse(matmul: Site, *, batched: bool) -> str | None:
    op, settings = matmul.op, matmul.op.matmul
    if matmul.recorded and matmul.recorded.call_family is Family.CONV:
        return "Set activation in the convolution's ttnn.Conv2dConfig."
    if op.is_minimal:
        return "Pass it to the matmul as fused_activation."
    if batched and not settings.multicasts:  # the other program configs take no activation
        return None
    if settings.program or op.sharded:
        instead = " in place of core_grid" * (settings.has_core_grid and not settings.program)
        kind = "the matmul's" if settings.multicasts else "a multicast"
        return f"Set fused_activation in {kind} program_config{instead}.{keeping_fidelity(op)}"
    grid = "" if settings.has_core_grid else ", with a core_grid: only then is it fused"
    return f"Pass it as the matmul's activation argument{grid}.{keeping_fidelity(op)}"


def _how_to_add_bias(op: Description) -> str:
    if op.is_minimal:
        return "Pass it to the matmul as bias_tensor."
    in_l1 = not all(tensor.in_dram for tensor in (*op.inputs, *op.outputs))
    if in_l1 and not (op.matmul.program or op.matmul.has_core_grid):
        return f"Pass it as ttnn.linear(..., bias=), with a core_grid.{keeping_fidelity(op)}"
    return "Pass it as ttnn.linear(..., bias=)."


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
            # One call has one type of weights, and one activation.
            kinds = {
                (s.op.inputs[1].dtype, s.op.fidelity, choices.activation(s.op)) for s in siblings
            }
            if (
                plain_weights
                and len(kinds) == 1
                and all(share_input(siblings[0], site) for site in siblings)
            ):
                join = "Join" if siblings[0].recorded else "If it is one tensor, join"
                lead = f"{len(siblings)} in a row from ID {siblings[0].ids[0]}"
                yield Cause(
                    "Matmuls that share an input",
                    siblings,
                    [f"{lead} read a {source[0].size_text}."],
                    f"{join} the weights for one ttnn.linear. It pays if the next op takes the "
                    "joined result, as those that split heads do: ttnn.split copies it.",
                    savings.joined_matmuls,
                )
