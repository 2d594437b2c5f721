"""Collectives over Ethernet."""

import re

from tenspeed.cost.work import Config, Part, Unknown, Work, needed
from tenspeed.trace.attributes import integer
from tenspeed.trace.description import Description


def collective_work(op: Description) -> Work:
    (source,) = needed(op, 1)
    kind = re.search(r"AllGather|ReduceScatter|AllReduce|AllToAll(?!Dispatch|Combine)", op.name)
    if not kind:  # how much is sent depends on the data, or on the chip's place in the mesh
        return Work(source.size_text, reads=(Part(source),), modelled=False)
    chips = integer(op.setting("ring_size", "num_devices", "ring_devices"))
    links = integer(op.setting("num_links"))
    if not chips or not links or min(chips, links) < 1:
        raise Unknown("the file does not give its ring_size and num_links")
    ring = (op.setting("topology") or "").endswith(("Ring", "Torus"))
    # How many inputs' worth cross the links, and the size of the result. The outputs listed may
    # include scratch buffers, so both go by input 0.
    sent, result = {
        "AllGather": (chips - 1, chips),
        "ReduceScatter": ((chips - 1) / chips, 1 / chips),
        "AllReduce": (2 * (chips - 1) / chips, 1),
        "AllToAll": ((chips - 1) / chips, 1),
    }[kind[0]]
    wanted = source.elements * result
    output = min(op.outputs or [source], key=lambda tensor: abs(tensor.elements - wanted))
    if kind[0] == "AllGather" and 0 < output.elements < wanted:  # it gathered away its padding
        sent *= output.elements / wanted
    total, lanes = sent * (source.bytes or 0), links * (1 + ring)
    config: Config = {
        "ring_size": chips,
        "num_links": links,
        "topology": "ring" if ring else "line",
    }
    return Work(
        source.size_text,
        reads=(Part(source),),
        writes=(Part(output, min(1, wanted / max(1, output.elements))),),
        link_bytes=total / lanes,
        config=config,
        steps=(
            f"bytes over the links = {sent:.3g} x {source.bytes or 0:,.0f} = {total:,.0f}, on "
            f"{links} links in {'both directions' if ring else 'one direction'}",
        ),
    )
