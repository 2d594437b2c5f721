"""What rules work on, and what they give."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tenspeed.cost.floor import Floor
from tenspeed.cost.tuned import LAUNCH_NS
from tenspeed.cost.work import Work
from tenspeed.hardware import Board
from tenspeed.ops.description import Description
from tenspeed.units import duration

# Under this many times a tuned op's time, an op is itself well tuned.
NEAR_TUNED = 1.2
# Where the cause is a guess, so is the cure, and a saving is this share of the excess.
UNSURE = 0.5
_EXPLAINED = 0.9


@dataclass(frozen=True)
class Finding:
    rule: str
    title: str
    evidence: str
    change: str
    op_ids: tuple[int, ...]
    saving_ns: int
    changes_numerics: bool

    @property
    def explanation(self) -> str:
        numerics = " This changes numerics." if self.changes_numerics else ""
        return f"{self.evidence} {self.change}{numerics}"

    @property
    def message(self) -> str:
        return f"{self.title}. {self.explanation}"


@dataclass(eq=False, slots=True)
class Site:
    """One op, or the same op in many repeats of a block. Times are those of one call."""

    ids: Sequence[int]
    name: str  # short
    family: str
    op: Description
    work: Work
    floor: Floor
    tuned: dict[str, float]  # see `cost.tuned`
    board: Board | None
    kernel_ns: float
    chip_min_ns: float
    chip_mean_ns: float
    cores: int
    available_cores: int
    sound: bool  # it was timed, and its shapes are not in doubt
    left_ns: float  # what it would take after the fixes claimed so far

    @property
    def tuned_ns(self) -> float:
        return self.tuned_with()

    def tuned_with(self, **times_ns: float) -> float:
        """What a tuned op would take, if some resources needed other times."""
        return LAUNCH_NS + max((self.tuned | times_ns).values(), default=0)

    @property
    def excess_ns(self) -> float:
        """Over a tuned op; 0 if it is near one, or if that cannot be told."""
        slow = self.sound and self.tuned and self.left_ns > NEAR_TUNED * self.tuned_ns
        return self.left_ns - self.tuned_ns if slow else 0

    @property
    def tunable(self) -> bool:
        """Whether enough is known of it to say how it should be set up."""
        return self.sound and bool(self.tuned) and self.work.modelled

    @property
    def sharded(self) -> bool:
        return any("SHARDED" in tensor.memory for tensor in (*self.op.inputs[:1], *self.op.outputs))

    @property
    def explained(self) -> bool:
        """Whether an earlier rule took a fair part of its time, so a guess would add nothing."""
        return self.left_ns < _EXPLAINED * self.kernel_ns

    @property
    def matrix_ns(self) -> float:
        """How long the matrix engines of the cores that it took are busy."""
        if not (self.board and (peak := self.board.core_flop_per_ns(self.op.fidelity))):
            return 0
        cores = self.board.dram_cores if self.work.dram_sharded else max(1, self.cores)
        return min(self.left_ns, (self.work.flops or 0) / peak / cores)

    @property
    def timing(self) -> str:
        verb = "takes" if len(self.ids) == 1 else "and its repeats average"
        floor = f" against a floor of {duration(self.floor.ns)}" if self.floor.ns else ""
        return f"ID {self.ids[0]} ({self.work.shape}) {verb} {duration(self.kernel_ns)}{floor}"


@dataclass(frozen=True)
class Claim:
    """Time that one change would take out of some sites. Like claims become one finding."""

    topic: str
    sites: Sequence[Site]
    saving_ns: float
    evidence: str
    change: str
    changes_numerics: bool = False
    counted_ns: float = 0  # the part of the saving that another finding already has
    by_op: bool = True  # whether each kind of op gets a finding of its own


Rule = Callable[[list[Site]], Iterable[Claim]]


def left_of(sites: Iterable[Site]) -> float:
    return sum(site.left_ns for site in sites)
