"""What a cost model is: an op's work, and what its user can change."""

from collections.abc import Callable
from dataclasses import dataclass

from tenspeed.cost.work import Hints, Work
from tenspeed.ops.description import Description


@dataclass(frozen=True)
class Advice:
    """Sentences for the findings, in the op's own terms. Without one, a rule has a general one."""

    more_cores: str | None = None
    less_padding: str | None = None
    when_slow: str | None = None  # and no rule knows why
    blocking: str | None = None  # only if its block sizes are poor
    blocking_fault: str | None = None  # what is poor about them, as a clause


@dataclass(frozen=True)
class Model:
    work: Callable[[Description, Hints], Work]  # raises `Unknown` if the file lacks something
    advice: Callable[[Description], Advice] = lambda op: Advice()
