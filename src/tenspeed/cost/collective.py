"""Collectives over Ethernet."""

import re
from collections.abc import Callable

from tenspeed.cost.work import Config, Part, Unknown, Work, needed
from tenspeed.ops.attributes import integer
from tenspeed.ops.description import Description

# For n chips: how many inputs' worth cross the links, and the size of the result. The outputs
# listed may include scratch buffers, so both go by input 0.
_KINDS: dict[str, Callable[[int], tuple[float, float]]] = {
    "AllGather": lambda n: (n - 1, n),
    "ReduceScatter|_RS": lambda n: ((n - 1) / n, 1 / n),
    "AllReduce": lambda n: (2 * (n - 1) / n, 1),
    "AllToAll(?!Dispatch|Combine)": lambda n: ((n - 1) / n, 1),
}


def _mesh(op: Description) -> tuple[int, int, bool]:
    """Chips and links, which are 0 if unknown, and whether they form a ring."""
    chips = integer(op.setting("ring_size", "num_devices", "ring_devices")) or 0
    links = integer(op.setting("num_links")) or 0
    return max(0, chips), max(0, links), (op.setting("topology") or "").endswith(("Ring", "Torus"))


def _shares(op: Description, chips: int) -> tuple[float, float] | None:
    return next((of(chips) for kind, of in _KINDS.items() if re.search(kind, op.name)), None)


def per_link(op: Description) -> float | None:
    """How many inputs' worth cross each link in each direction."""
    chips, links, ring = _mesh(op)
    shares = _shares(op, chips) if chips and links else None
    return shares[0] / links / (1 + ring) if shares else None


def collective_work(op: Description) -> Work:
    (source,) = needed(op, 1)
    if not op.attributes:
        raise Unknown("the file lacks its attributes, such as ring_size and num_links")
    chips, links, ring = _mesh(op)
    shares, sent = _shares(op, chips or 1), per_link(op)
    if shares is None or sent is None:  # what is sent depends on the data, or is not in the file
        return Work(source.size_text, reads=(Part(source),), modelled=False)
    wanted = source.elements * shares[1]
    output = min(op.outputs or [source], key=lambda tensor: abs(tensor.elements - wanted))
    if "AllGather" in op.name and 0 < output.elements < wanted:  # it gathered away its padding
        sent *= output.elements / wanted
    link_bytes = sent * (source.bytes or 0)
    config: Config = {"ring_size": chips, "num_links": links}
    config["topology"] = "ring" if ring else "line"
    return Work(
        source.size_text,
        reads=(Part(source),),
        writes=(Part(output, min(1, wanted / max(1, output.elements))),),
        link_bytes=link_bytes,
        config=config,
        steps=(
            f"bytes on each link = {shares[0]:.3g} x input 0 / {links} links"
            f"{' / 2 directions' if ring else ''} = {link_bytes:,.0f}",
        ),
    )
