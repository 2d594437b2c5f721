"""What a cost model is: an op's work, and what its user can change."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tenspeed.cost.work import Hints, Work
from tenspeed.ops.description import Description


@dataclass(slots=True)
class Advice:
    """Sentences for the findings, in the op's own terms. Without one, a rule has a general one."""

    more_cores: str | None = None
    less_padding: str | None = None
    when_slow: str | None = None  # and no rule knows why
    blocking: str | None = None  # only if its block sizes are poor
    blocking_fault: str | None = None  # what is poor about them, as a clause
    # `blocking` as data: a new value for each setting, or None where one has to be found.
    blocks: Mapping[str, int | None] = field(default_factory=dict)
    kernel_config: str = "compute_kernel_config"  # the argument that holds its math fidelity


@dataclass(frozen=True)
class Model:
    work: Callable[[Description, Hints], Work]  # raises `Unknown` if the file lacks something
    advice: Callable[[Description], Advice] = lambda op: Advice()
