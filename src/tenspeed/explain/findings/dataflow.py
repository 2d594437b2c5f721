"""Which op made a tensor. Every rule asks here.

A plan knows. A trace alone does not say, so there this is a guess: an op is taken to read an
earlier op's output if one of its inputs has that output's type and number of elements. Shapes are
not compared, since a reshape that moves nothing is not an op.
"""

from collections.abc import Sequence

from tenspeed.explain.findings.cause import Site
from tenspeed.ops.family import Family

_WITH_WEIGHTS = (Family.MATMUL, Family.CONV)  # which are their inputs after the first


def made_by(maker: Site, reader: Site) -> list[int]:
    """The numbers of `reader`'s inputs that may be the first output of `maker`, which ran first."""
    if maker.recorded and reader.recorded:
        makers = reader.recorded.first.makers[: len(reader.op.inputs)]
        return [n for n, step in enumerate(makers) if step in maker.recorded.steps]
    if not (maker.op.outputs and (made := maker.op.outputs[0]).elements):
        return []
    inputs = reader.op.inputs[:1] if reader.family in _WITH_WEIGHTS else reader.op.inputs
    numbers = []
    for n, read in enumerate(inputs):
        if read.elements == made.elements and read.dtype == made.dtype:
            numbers.append(n)
    return [] if numbers and _are_siblings(maker, reader) else numbers


def flows_through(run: Sequence[Site]) -> bool:
    """Whether the last op's first input comes from the first op, straight or through others."""
    first, *between, last = run
    reached = [first]
    for site in between:
        if any(made_by(maker, site) for maker in reached):
            reached.append(site)
    return any(0 in made_by(maker, last) for maker in reached)


def share_input(one: Site, other: Site) -> bool:
    """Whether their first inputs are one tensor, or for all that is known may be."""
    if one.recorded and other.recorded:
        first, second = one.recorded.first, other.recorded.first
        return (first.inputs[:1], first.makers[:1]) == (second.inputs[:1], second.makers[:1])
    return one.op.inputs[:1] == other.op.inputs[:1]


def _are_siblings(one: Site, other: Site) -> bool:
    """Matmuls with like inputs, such as those for Q and K, more likely read the same tensor."""
    both_matmuls = one.family is Family.MATMUL and other.family is Family.MATMUL
    return both_matmuls and share_input(one, other)
