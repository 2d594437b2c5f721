"""What rules work on, and what they give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import NamedTuple

from tenspeed.calls.candidate import Candidate
from tenspeed.calls.code import Call
from tenspeed.calls.recorded import NotRebuilt, RecordedCall
from tenspeed.cost.floor import Floor
from tenspeed.cost.model import Advice
from tenspeed.cost.models import model_of
from tenspeed.cost.tuned import LAUNCH_NS
from tenspeed.cost.work import Work
from tenspeed.explain.findings.recorded import Recorded
from tenspeed.hardware import Board
from tenspeed.ops.description import Description
from tenspeed.ops.family import Family

NEAR_TUNED = 1.2  # times a tuned op's time; a quicker op is itself well tuned
_EXPLAINED_SHARE = 0.1  # of an op's time, for earlier rules to count as having explained it


@dataclass(eq=False, slots=True)
class Site:
    """One op, or the same op in many repeats of a block. Nothing here depends on its time."""

    ids: Sequence[int]
    position: int  # of its first op
    name: str  # short
    family: Family
    op: Description
    work: Work
    floor: Floor
    tuned: dict[str, float]  # what each resource of a well-tuned op takes: see `cost.tuned`
    board: Board | None
    cores: int
    available_cores: int
    sound: bool  # False if its shapes are in doubt, or the profiler lost it
    recorded: Recorded | None = None  # what a plan knows of it
    like: "Site | None" = None  # an earlier site that differs only in ids and unread attributes
    tuned_ns: float = field(init=False)
    tunable: bool = field(init=False)  # enough is known of it to say how it should be set up

    def __post_init__(self) -> None:
        self.tuned_ns = LAUNCH_NS + max(self.tuned.values() or [0])
        self.tunable = self.sound and bool(self.tuned) and self.work.modelled

    def tuned_with(self, **times_ns: float) -> float:
        """What a tuned op would take, if some resources needed other times."""
        return LAUNCH_NS + max((self.tuned | times_ns).values() or [0])

    @property
    def is_inner(self) -> bool:
        return bool(self.recorded and self.recorded.is_inner)

    @property
    def is_in_place(self) -> bool:
        """Whether a plan shows it writing into a tensor that it was given."""
        step = self.recorded and self.recorded.first
        return bool(step and ({*step.outputs} - {None}) & {*step.inputs})

    @property
    def call(self) -> RecordedCall:
        """Raises NotRebuilt."""
        if not self.recorded:
            raise NotRebuilt("there is no plan")
        return self.recorded.index().of_call(self.recorded.first.call)

    @property
    def advice(self) -> Advice:
        return model_of(self.op.name).advice(self.op)


@dataclass(eq=False, slots=True)
class Timed:
    """A site with the mean times of one call."""

    site: Site
    kernel_ns: float
    chip_min_ns: float
    chip_mean_ns: float
    left_ns: float  # what it would take after the changes that earlier rules gave
    measured: bool = True  # or else these times are a plan's estimates
    becomes: Site | None = None  # the faster op that one of those changes makes it equal to

    @property
    def excess_ns(self) -> float:
        """Over a tuned op; 0 if it is near one, or if that cannot be told."""
        if not (self.site.sound and self.site.tuned):
            return 0
        tuned_ns = self.site.tuned_ns
        return self.left_ns - tuned_ns if self.left_ns > NEAR_TUNED * tuned_ns else 0

    @property
    def explained(self) -> bool:
        """Whether earlier rules took enough of its time that a guess would add nothing."""
        return self.left_ns < (1 - _EXPLAINED_SHARE) * self.kernel_ns


class Rewrite(NamedTuple):
    before: Call  # several calls are nested
    after: Candidate
    site: Site | None = None  # whose call it is, if not that of the cause's first


# Both are given the times of a cause's sites, in order.
Saving = Callable[[Sequence[Timed]], float]  # in ns, for one call of each; from `savings`
Figure = Callable[[Sequence[Timed]], str]  # from `wording`


@dataclass(slots=True)
class Cause:
    """Why some ops take longer than they need to. Causes of one topic become one finding."""

    topic: str
    sites: Sequence[Site]
    evidence: Sequence[str | Figure]  # joined into sentences, once the times are known
    change: str
    saving: Saving
    changes_numerics: bool = False
    by_op: bool = True  # whether each kind of op gets a finding of its own
    counted_ns: float = 0  # the part of the saving that another finding already has
    of_the_call: bool = False  # the change is to the whole call, so it holds for inner steps too
    twin: Site | None = None  # an op that has the change already
    edit: Callable[[], Rewrite] | None = None  # from `edits` or `fusing`
    tunes: bool = False  # whether `tenspeed tune` tries such changes

    def at(self, site: Site) -> "Cause":
        """The same, of a site like its own."""
        return Cause(self.topic, [site], *_after_sites(self))


# `replace` takes several times as long.
_after_sites = attrgetter(*[one.name for one in fields(Cause)][2:])
