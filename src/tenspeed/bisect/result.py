"""What a bisection ends with."""

from dataclasses import dataclass

from tenspeed.compare.diff import Diff


@dataclass(frozen=True)
class Commit:
    id: str
    author: str
    date: str
    subject: str


@dataclass(frozen=True)
class Bisection:
    verdict: str  # found, same, hidden or unclear, as in `Found`
    good: str
    bad: str
    last_good: str | None
    suspects: list[Commit]  # one if it was found; several if skipped commits hide it
    percent: float | None  # of the step; positive is slower
    whole_percent: float | None  # from good to bad
    confidence: float | None
    samples: dict[str, list[float]]  # by commit, the oldest first
    skipped: dict[str, str]  # and why
    builds: int  # in this try
    diff: Diff | None
    sampled: str | None  # in words, if an event chose it
    exact: bool  # the samples are counts or bytes, with no noise, so there is no percentage
    pass_or_fail: bool  # a sample is 1 for a run that failed, and 0 for one that passed
    failure: str | None  # how the test failed, at the last suspect or else at the bad commit

    @property
    def first_bad(self) -> Commit | None:
        return self.suspects[0] if self.verdict == "found" else None
