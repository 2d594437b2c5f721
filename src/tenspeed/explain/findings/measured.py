"""Rules whose cause is itself a time: chips that wait, and ops that are simply slow."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from tenspeed.cost.tuned import LAUNCH_NS
from tenspeed.explain.findings import edits, savings
from tenspeed.explain.findings.cause import NEAR_TUNED, Cause, Site, Timed
from tenspeed.explain.findings.tuning import takes_shards
from tenspeed.explain.findings.waste import LONG_LAST_DIMENSIONS, padded_elements
from tenspeed.explain.findings.wording import timing
from tenspeed.hardware import TILE
from tenspeed.ops.family import Family
from tenspeed.units import duration, percent

_UNEVEN = 1.1  # the slowest chip over the fastest; with equal work they differ by a few per cent
_FAR = 2.5  # times a tuned op's time
_TINY_NS = 2.5 * LAUNCH_NS  # a shorter op does little but start and stop
_FEWEST_TINY_OPS = 4  # in a row, to be worth merging
_NARROW_ROW_BYTES = 64  # a row-major row is one transfer, and DRAM's least is about this
_SEE_OP = "`tenspeed op` shows which processor is busiest."


def chip_imbalance(ops: Sequence[Timed]) -> Iterator[Cause]:
    for one in ops:
        site = one.site
        uneven = one.kernel_ns > _UNEVEN * one.chip_min_ns + LAUNCH_NS
        if not uneven or site.family is Family.COLLECTIVE:
            continue
        change = (
            "Give each chip an equal share of the work (the mesh_mapper, heads or experts); if "
            "one chip is slower in every op, check its clock and cooling."
        )
        if site.op.attention.is_balanced is False and site.op.attention.is_causal:
            change = (
                "Causal ring attention gives the later chips more keys: pass is_balanced=True, "
                "and put the sequence in its zigzag order, or the results are wrong."
            )
        evidence = (
            f"ID {site.ids[0]} takes {duration(one.kernel_ns)} on its slowest chip and "
            f"{duration(one.chip_min_ns)} on its fastest, so the others wait."
        )
        saving = partial(savings.exactly, ns=one.kernel_ns - one.chip_mean_ns)
        yield Cause("Imbalance between chips", [site], [evidence], change, saving)


def collective_wait(ops: Sequence[Timed]) -> Iterator[Cause]:
    """The last chip to arrive waits for nobody, so its time is the transfer."""
    lead_ns = 0.0  # of the mean chip over the slowest, since the chips last met
    for one in ops:
        if one.site.family is not Family.COLLECTIVE:
            lead_ns += one.kernel_ns - one.chip_mean_ns
            continue
        wait_ns = one.chip_mean_ns - one.chip_min_ns
        if one.kernel_ns > NEAR_TUNED * one.chip_min_ns + LAUNCH_NS:
            evidence = (
                f"In ID {one.site.ids[0]} the transfer takes {duration(one.chip_min_ns)}, and "
                f"chips wait a further {duration(wait_ns)} on average for the last to arrive."
            )
            yield Cause(
                "Waiting inside a collective",
                [one.site],
                [evidence],
                "Have the chips arrive together: even out the work before it, and if the run is "
                "eager, use ttnn.execute_trace, so that the host does not reach them one by one.",
                partial(savings.exactly, ns=wait_ns),
                # The wait for an uneven op before it is that op's saving.
                counted_ns=min(wait_ns, lead_ns),
            )
        lead_ns = 0


def slow_collective(ops: Sequence[Timed]) -> Iterator[Cause]:
    for one in ops:
        site = one.site
        link_ns = site.floor.times_ns.get("Ethernet")
        if link_ns and site.family is Family.COLLECTIVE and one.excess_ns:
            yield Cause(
                "Collectives well under the links' rate",
                [site],
                (timing, f": {percent(100 * link_ns / one.kernel_ns)} of the links' rate."),
                _what_to_try(site),
                savings.excess,
                by_op=False,
            )


def attention_config(ops: Sequence[Timed]) -> Iterator[Cause]:
    for one in ops:
        site = one.site
        if site.family is Family.ATTENTION and site.tunable and savings.tuned_attention([one]):
            chunks = site.op.attention.named("q_chunk_size", "k_chunk_size")
            setup = " and ".join(f"{name}={size}" for name, size in chunks.items())
            share = percent(100 * (site.floor.ns or 0) / one.left_ns)
            peak = "peak" if site.floor.limit == "FLOP" else f"{site.floor.limit}'s peak"
            lever = "max_cores_per_head_batch" if site.op.is_decode else "q_chunk_size"
            balanced = " once balanced" if one.kernel_ns > NEAR_TUNED * one.left_ns else ""
            yield Cause(
                "Attention well under peak",
                [site],
                (timing, f": {share} of {peak}{balanced}", f", with {setup}." if setup else "."),
                f"In ttnn.SDPAProgramConfig, try other values of {lever} and k_chunk_size.",
                savings.tuned_attention,
                edit=partial(edits.proposed, site, lambda new: "k_chunk_size" in new),
                tunes=True,
            )


def _is_far_from_tuned(one: Timed) -> bool:
    return bool(one.excess_ns) and one.left_ns > _FAR * one.site.tuned_ns


def slow_movement(ops: Sequence[Timed]) -> Iterator[Cause]:
    for one in ops:
        if one.site.family in (Family.LAYOUT, Family.MOVEMENT) and _is_far_from_tuned(one):
            clause, change = _why_slow(one.site)
            if not (clause or one.measured):  # an estimate alone is no evidence
                continue
            saving = partial(savings.exactly, ns=savings.UNSURE * one.excess_ns)
            yield Cause("Slow data movement", [one.site], (timing, f"{clause}."), change, saving)


def _why_slow(site: Site) -> tuple[str, str]:
    """A clause for the evidence, and the change."""
    if site.floor.limit == "DRAM" and (padded := padded_elements(site)):
        return f", and {padded[1]}", LONG_LAST_DIMENSIONS
    for part in (*site.work.reads, *site.work.writes):
        tensor = part.tensor
        row_bytes = (tensor.bytes or 0) / max(1, tensor.elements) * tensor.padded_shape[3]
        narrow = tensor.layout == "ROW_MAJOR" and 0 < row_bytes < _NARROW_ROW_BYTES
        if narrow and tensor.elements > TILE**2:
            return (
                f": it moves {tensor.size_text} in rows of {row_bytes:.0f} bytes",
                "Keep a long dimension last while the tensor is row-major: reorder it where it is "
                "made, or reorder the weights that read it.",
            )
    if site.op.is_transpose or site.op.is_reshape:
        return (
            ", as it breaks up tiles or rows",
            "Leave the last two dimensions alone (ttnn.permute of the others moves whole tiles), "
            "or have the ops around it work in the order that the tensor has.",
        )
    shard = ", or shard the tensor" if takes_shards(site.op) and not site.op.sharded else ""
    return "", f"Have the op before it write this layout and memory_config{shard}."


def above_floor(ops: Sequence[Timed]) -> Iterator[Cause]:
    for one in ops:
        site = one.site
        # A halo has no settings.
        if one.explained or site.family is Family.HALO or not _is_far_from_tuned(one):
            continue
        known, approximate = site.work.modelled, site.op.vector.could_approximate
        # An op with no model may have work to do that its tensors do not show.
        share = savings.UNSURE if known else savings.UNSURE**2
        yield Cause(
            "Far slower than a tuned op",
            [site],
            (timing, "." if known else ", going by its tensors alone."),
            "Pass fast_and_approximate_mode=True." if approximate else _what_to_try(site),
            partial(savings.exactly, ns=share * one.excess_ns),
            changes_numerics=approximate,
            edit=partial(edits.approximated, site) if approximate else None,
            tunes=True,
        )


def _what_to_try(site: Site) -> str:
    if own := site.advice.when_slow:
        return own
    if site.op.inputs and site.op.inputs[0].sharded:
        return f"Try another shard shape; {_SEE_OP}"
    if takes_shards(site.op):
        return (
            "Shard its input in L1 (ttnn.create_sharded_memory_config), a part at a time if it is "
            f"large. {_SEE_OP}"
        )
    if site.op.inputs and site.op.inputs[0].in_dram:
        return f"Keep its input in L1 (ttnn.L1_MEMORY_CONFIG), if it fits. {_SEE_OP}"
    return f"Try it on another shape; {_SEE_OP}"


def tiny_ops(ops: Sequence[Timed]) -> Iterator[Cause]:
    for tiny, group in groupby(ops, lambda one: one.site.sound and 0 < one.kernel_ns < _TINY_NS):
        times = list(group)
        run = [one.site for one in times]
        if tiny and len(run) >= _FEWEST_TINY_OPS:
            # A site that stands for more repeats than the first one has them all in this run.
            fewest = min(len(site.ids) for site in run)
            calls = [len(site.ids) / fewest for site in run]
            lead = f"{round(sum(calls))} in a row from ID {run[0].ids[0]}"
            ns = sum(n * one.left_ns for n, one in zip(calls, times, strict=True))
            yield Cause(
                "Runs of tiny ops",
                run,
                [f"{lead} take {duration(ns)}, most of it to start and stop."],
                "Merge them: ttnn.unary_chain, the activations arguments of binary ops, or one "
                "call on a larger batch.",
                savings.fewer_starts,
                by_op=False,
            )
