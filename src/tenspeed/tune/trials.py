"""What `tune` knows of each call and each of its candidates. Its steps fill these in."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from tenspeed.calls.candidate import Candidate, original
from tenspeed.calls.candidates import propose
from tenspeed.calls.recorded import L1Beside, RecordedCall


@dataclass(eq=False)
class Trial:
    """One way to make a call."""

    name: str  # of its test's case. It changes with the code, so --rerun never mixes two
    candidate: Candidate
    before: "Trial | None"  # what it would replace; None if it is an original
    reason: str | None = None  # why it is not accepted
    samples_ns: list[float] = field(default_factory=list)
    pcc: float | None = None
    ops: int = 0  # that it dispatches

    @property
    def kernel_ns(self) -> float | None:
        return median(self.samples_ns) if self.samples_ns else None


@dataclass(frozen=True)
class Gain:
    """From the second measurement alone."""

    trial: Trial
    before_ns: float
    after_ns: float
    margin_ns: float  # half of the interval around `saved_ns`

    @property
    def saved_ns(self) -> float:
        return self.before_ns - self.after_ns


@dataclass(eq=False)
class TunedCall:
    """A call to tune."""

    id: int  # of an op that it dispatched
    recorded: RecordedCall
    alike: list[RecordedCall]  # each call in the pass that has the same arguments
    less_precise: bool = False
    best: Gain | None = None
    compared: bool = True  # False if the original's output is constant, which proves nothing

    @cached_property
    def trials(self) -> list[Trial]:
        """The originals, and then the candidates."""
        candidates = propose(self.recorded, less_precise=self.less_precise)
        originals = {
            chained: self._trial(original(self.recorded, with_follower=chained), None)
            for chained in sorted({False, *(one.with_follower for one in candidates)})
        }
        trials = (self._trial(one, originals[one.with_follower]) for one in candidates)
        return [*originals.values(), *trials]

    def _trial(self, candidate: Candidate, before: Trial | None) -> Trial:
        facts = repr((candidate.code, candidate.call.tensors, self.l1_beside))
        digest = hashlib.sha256(facts.encode()).hexdigest()[:8]
        return Trial(f"{self.id}_{'' if before else 'original_'}{digest}", candidate, before)

    @property
    def candidates(self) -> list[Trial]:
        return [one for one in self.trials if one.before]

    @property
    def accepted(self) -> list[Trial]:
        """The candidates that are accepted so far, with the originals that they would replace."""
        good = [one for one in self.candidates if not one.reason]
        needed = {self.trials[0], *(one.before for one in good)}
        return [one for one in self.trials if one in needed and not one.reason] + good

    @cached_property
    def l1_beside(self) -> L1Beside:
        """At the call that has the least room, since a change to the line reaches them all."""
        return min((self.recorded, *self.alike), key=lambda one: one.free_l1_bytes).l1_beside

    def calls_like(self, trial: Trial) -> list[RecordedCall]:
        """The calls in the pass that it could replace."""
        if not (trial.candidate.with_follower and (follower := self.recorded.follower)):
            return self.alike
        form = follower.recorded.form
        return [one for one in self.alike if one.follower and one.follower.recorded.form == form]
