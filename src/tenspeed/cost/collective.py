"""Collectives over Ethernet."""

from tenspeed.cost.model import Advice, Model
from tenspeed.cost.work import Hints, Part, Unknown, Work, needed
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


def per_link(op: Description) -> float | None:
    """How many times input 0 crosses each link in each direction."""
    mesh = op.collective
    shares = _shares(op, mesh.chips) if mesh.chips and mesh.links else None
    return shares[0] / mesh.links / (2 if mesh.is_ring else 1) if shares else None


def _work(op: Description, _: Hints) -> Work:
    (source,) = needed(op, 1)
    if not op.attributes:
        raise Unknown("the file lacks its attributes, such as ring_size and num_links")
    mesh = op.collective
    shares, sent = _shares(op, mesh.chips or 1), per_link(op)
    if shares is None or sent is None:  # what is sent depends on the data, or is not in the file
        return Work(source.size_text, reads=(Part(source),), modelled=False)
    wanted = source.elements * shares[1]
    output = min(op.outputs or [source], key=lambda tensor: abs(tensor.elements - wanted))
    if op.is_all_gather and 0 < output.elements < wanted:  # it gathered away its padding
        sent *= output.elements / wanted
    link_bytes = sent * (source.bytes or 0)
    return Work(
        source.size_text,
        reads=(Part(source),),
        writes=(Part(output, min(1, wanted / max(1, output.elements))),),
        link_bytes=link_bytes,
        config=mesh.shown,
        steps=(
            f"bytes on each link = {shares[0]:.3g} x input 0 / {mesh.links} links"
            f"{' / 2 directions' if mesh.is_ring else ''} = {link_bytes:,.0f}",
        ),
    )


_ADVICE = Advice(
    when_slow="Try more links (num_links), and check that the chips reach it together."
)
MODEL = Model(_work, lambda op: _ADVICE)
