"""What a plan knows of a site, which a trace alone can only guess."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from tenspeed.calls.recorded import CallIndex
from tenspeed.ops.catalogue import family_of
from tenspeed.ops.family import Family
from tenspeed.trace.plan import Plan, PlanStep

# Of a core's L1, for tensors and ops' buffers. Firmware takes 7%, and the rest is left for
# L1_SMALL and for the holes between tensors.
_USABLE_L1 = 0.8
_LONGEST_STAY = 200  # ops; a tensor that lives longer is not one to keep in L1
MOVING = (Family.LAYOUT, Family.MOVEMENT, Family.HALO)


@dataclass(frozen=True)
class Recorded:
    plan: Plan
    steps: frozenset[int]  # of the site's ops
    first: PlanStep
    index: Callable[[], CallIndex]  # built when it is first needed

    @property
    def call_name(self) -> str:
        return "" if self.first.place is None else self.plan.places[self.first.place].call

    @property
    def call_family(self) -> Family:
        """Of the Python call, as far as its name tells: CONV for the matmul of a ttnn.conv2d."""
        return family_of(self.call_name.rpartition(".")[2])

    @property
    def is_inner(self) -> bool:
        """Whether ttnn chose this op inside a call for something else. The user cannot set it."""
        program = self.plan.programs[self.first.program]
        own = program.description.family
        if own in MOVING:
            return program.is_helper
        return self.call_family not in (own, Family.OTHER, *MOVING)

    def in_one_call_with(self, other: "Recorded | None") -> bool:
        return bool(other and self.first.call is not None and self.first.call == other.first.call)

    @property
    def has_several_readers(self) -> bool:
        readers = self.index().readers
        return any(len(readers[step]) > 1 for step in self.steps)


@dataclass
class L1Room:
    """Hands out the L1 that the model leaves free, so that all that is advised fits together."""

    _given: Counter[int] = field(default_factory=Counter)  # bytes on each core, by step

    def take(self, maker: Recorded, core_bytes: float, l1_bytes: int) -> bool:
        """Room for the site's output, from its op until it is freed; False if there is none."""
        steps, programs = maker.plan.steps, maker.plan.programs
        stays = [_stay(maker.plan, number) for number in maker.steps]
        during = [number for stay in stays for number in stay]
        fullest = max(
            steps[n].l1_bytes + (programs[steps[n].program].own_l1_bytes or 0) + self._given[n]
            for n in during
        )
        stays_long = max(map(len, stays)) > _LONGEST_STAY
        if stays_long or fullest + core_bytes > _USABLE_L1 * l1_bytes:
            return False
        for number in during:
            self._given[number] += int(core_bytes)
        return True


def _stay(plan: Plan, number: int) -> range:
    """The steps during which the first output of this one is alive."""
    output = next(iter(plan.steps[number].outputs), None)
    freed = None if output is None else plan.buffers[output].freed
    last, stop = min(len(plan.steps), number + _LONGEST_STAY + 1), number + 1
    # A replay goes back to its capture's clock, and there the tensor is made anew.
    while stop < last and plan.steps[number].clock < plan.steps[stop].clock < (freed or math.inf):
        stop += 1
    return range(number, stop)
