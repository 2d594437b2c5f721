"""Collectives over Ethernet."""

import math

from tenspeed.cost.model import Advice, Model
from tenspeed.cost.work import Hints, Part, Unknown, Work, needed, readable
from tenspeed.ops.description import Description


def _shares(op: Description, chips: int) -> tuple[float, float] | None:
    """What each chip sends, and the size of its result, in multiples of input 0.

    The outputs are no guide to either, since they may include scratch buffers.
    """
    others = (chips - 1) / chips
    if op.is_all_gather:
        return chips - 1, chips
    if op.is_reduce_scatter:
        return others, 1 / chips
    if op.is_all_reduce:  # a reduce-scatter, and then an all-gather
        return 2 * others, 1
    return (others, 1) if op.is_all_to_all else None


def _chips(op: Description) -> int:
    """Where no attribute says, the ratio of input 0 to the result does. 0 if that is not whole."""
    readable(op.collective)
    if op.collective.chips or op.fuses_collective or not op.outputs:
        return op.collective.chips
    source, result = op.inputs[0], op.outputs[-1]  # scratch buffers come first
    if not (op.is_all_gather or op.is_reduce_scatter):
        return 0
    large, small = (result, source) if op.is_all_gather else (source, result)
    chips, rest = divmod(math.prod(large.shape), max(1, math.prod(small.shape)))
    return chips if small.shape and chips > 1 and not rest else 0


def per_link(op: Description) -> float | None:
    """How many times input 0 crosses each link in each direction."""
    chips, ports = _chips(op), op.collective.ports
    shares = _shares(op, chips) if chips and ports else None
    return shares[0] / ports if shares else None


def _work(op: Description, _: Hints) -> Work:
    (source,) = needed(op, 1)
    if not op.settings.text:
        raise Unknown("the file lacks its attributes, such as ring_size and num_links")
    mesh, chips = op.collective, _chips(op)
    shares, sent = _shares(op, chips or 1), per_link(op)
    if shares is None or sent is None:  # what is sent depends on the data, or is not in the file
        return Work(source.size_text, reads=(Part(source),), modelled=False)
    wanted = source.elements * shares[1]
    output = min(op.outputs or [source], key=lambda tensor: abs(tensor.elements - wanted))
    # An all-gather may leave out its input's padding, or take one batch of it.
    smaller = op.is_all_gather and 0 < output.elements < wanted
    read = Part(source, output.elements / wanted if smaller else 1)
    link_bytes = sent * read.bytes
    links = f"{mesh.links} links / 2 directions" if mesh.is_ring else f"{mesh.ports} links"
    return Work(
        source.size_text,
        reads=(read,),
        writes=(Part(output, min(1, wanted / max(1, output.elements))),),
        link_bytes=link_bytes,
        config=mesh.shown | {"ring_size": chips},
        steps=(f"bytes on each link = {shares[0]:.3g} x input 0 / {links} = {link_bytes:,.0f}",),
    )


def _advice(op: Description) -> Advice:
    ring = "" if op.collective.is_ring else ", or use ttnn.Topology.Ring on a ring fabric,"
    links = f"num_links{ring} if the mesh allows."
    if op.ignores_link_settings:
        change = (
            "ttnn.all_gather now ignores num_links and its like. To tune them, call "
            "ttnn.experimental.all_gather_async."
        )
    elif op.has_link_workers:
        change = f"Tune num_workers_per_link and chunks_per_sync, and raise {links}"
    else:
        change = f"Raise {links}"
    return Advice(when_slow=change)


MODEL = Model(_work, _advice)
