"""The end of a bisection: terminal and JSON."""

from statistics import median

from tenspeed.bisect.failures import FAILED
from tenspeed.bisect.result import Bisection
from tenspeed.compare.views.diff import diff_fields, diff_lines
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import Column, headline, numbers, paragraph, sections, table
from tenspeed.units import count, listing, percent, signed_percent

_SCREEN_SUSPECTS = 10
# A step outside this range of ratios to the whole change is not the only one.
_MIN_STEP_RATIO, _MAX_STEP_RATIO = 0.75, 1.33
_MAX_CONFIDENCE_PERCENT = 99.9  # percent: the noise model is too rough to claim more


def bisect_lines(result: Bisection) -> list[str]:
    first, *more = _sentences(result)
    more += [f"Sampled: {result.sampled}."] if result.sampled else []
    return sections(
        [*headline(first), *(line for one in more for line in paragraph(one))],
        _samples(result),
        diff_lines(result.diff, None) if result.diff else [],
    )


def _sentences(result: Bisection) -> list[str]:
    ends = f"from {result.good[:8]} to {result.bad[:8]}"
    whole = signed_percent(result.whole_percent or 0)
    if result.pass_or_fail and not result.suspects:
        return _no_culprit(result)
    if result.verdict == "same" and result.exact:
        return [
            f"No commit is named: it is {_level(result, result.good):,.0f} at both ends, {ends}.",
            "Check that this is the workload that showed it, with the same environment, and that "
            "--build builds it.",
        ]
    if result.verdict == "same":
        return [
            f"No commit is named: the change {ends}, {whole}, is within the noise.",
            "Check that --build builds what is measured, and that this is the machine and the "
            "shape that showed it. If so, the machine had changed.",
        ]
    if result.pass_or_fail:
        did = "made it fail more often" if _flaky(result) else "made it fail"
        about = [f"There it {result.failure}."] if result.failure else []
    elif result.exact:
        before, after = (_level(result, c) for c in (result.last_good, result.suspects[-1].id))
        did, about = f"changed it from {before:,.0f} to {after:,.0f}", []
    elif result.percent is None or result.confidence is None:
        return [
            f"No commit is named: the change {ends} is {whole}, but no one step stands out.",
            "It is spread over many commits, or the samples are too noisy. Try a shorter range.",
        ]
    else:
        way = "slower" if result.percent > 0 else "faster"
        did = f"made it {percent(abs(result.percent))} {way}"
        sure = f"{min(100 * result.confidence, _MAX_CONFIDENCE_PERCENT):.1f}% sure"
        about = [f"It is {sure}. The whole change {ends} is {whole}."]
    if commit := result.first_bad:
        by = f"By {commit.author}, on {commit.date}"
        return [f"{commit.id} {did}", commit.subject, by, *about]
    rest = len(result.suspects) - _SCREEN_SUSPECTS
    return [
        f"One of {count(len(result.suspects), 'commit')} {did}; skipped ones hide which.",
        *(f"{c.id[:8]} {c.subject} ({c.author})" for c in result.suspects[:_SCREEN_SUSPECTS]),
        *([f"and {rest:,} more"] if rest > 0 else []),
        *about,
    ]


def _no_culprit(result: Bisection) -> list[str]:
    good, bad = (f"{_failures(result, end)} at {end[:8]}" for end in (result.good, result.bad))
    if result.verdict == "unclear":
        advice = (
            "No one commit accounts for that: the test is flaky, or the machine has gone bad "
            "meanwhile. After a hang, reset the card and try again with --fresh."
        )
    elif result.failure:
        advice = (
            f"At the bad commit it {result.failure}. Check the machine and the command, and then "
            "give --fresh; or give an earlier --good."
        )
    else:
        advice = (
            "Check that --build builds what is tested, and that this is the machine and the shape "
            "on which it failed. If so, the machine was at fault."
        )
    return [f"No commit is named: it fails in {good}, and in {bad}.", advice]


def _failures(result: Bisection, commit: str) -> str:
    runs = result.samples[commit]
    return f"{runs.count(FAILED)} of {count(len(runs), 'run')}"


def _flaky(result: Bisection) -> list[str]:
    """The commits at which it both passed and failed."""
    return [commit for commit, runs in result.samples.items() if len({*runs}) > 1]


def _level(result: Bisection, commit: str | None) -> float:
    return median(result.samples[str(commit)])


def _samples(result: Bisection) -> list[str]:
    levels = {commit: median(samples) for commit, samples in result.samples.items()}
    words = {result.good: "good", result.bad: "bad"}
    if result.first_bad and result.last_good:
        words |= {result.last_good: "before it", result.first_bad.id: "the step"}
    commits = Column("Commit", [commit[:8] for commit in levels], left=True)
    notes = Column("", [words.get(commit, "") for commit in levels], left=True)
    if result.pass_or_fail:
        return table(commits, Column("Failed", [_failures(result, c) for c in levels]), notes)
    changes = (100 * (level / levels[result.good] - 1) for level in levels.values())
    return table(
        commits,
        numbers("Samples", map(len, result.samples.values())),
        numbers("Median", levels.values(), lambda x: f"{x:,.0f}" if x >= 1000 else f"{x:.4g}"),
        *([] if result.exact else [numbers("Change", changes, signed_percent)]),
        notes,
    )


def bisect_warnings(result: Bisection) -> list[str]:
    warnings = [f"{commit[:8]} was skipped, since {why}." for commit, why in result.skipped.items()]
    if result.pass_or_fail and (flaky := _flaky(result)):
        where = listing([f"{_failures(result, commit)} at {commit[:8]}" for commit in flaky], 4)
        warnings.append(f"The test is flaky: it fails in {where}. Confirm any commit by hand.")
    step, whole = result.percent, result.whole_percent
    if result.exact and result.first_bad:
        step = _level(result, result.first_bad.id) - _level(result, result.last_good)
        whole = _level(result, result.bad) - _level(result, result.good)
    if result.first_bad and step and whole and not _MIN_STEP_RATIO < step / whole < _MAX_STEP_RATIO:
        warnings.append("This is not the only step in the range. Bisect on each side of it too.")
    if result.builds:
        warnings.append("The checkout is as it was, but its build is of another commit. Build it.")
    return [*warnings, *(result.diff.warnings if result.diff else ())]


def bisect_json(result: Bisection) -> bytes:
    commit = result.first_bad
    return json_bytes(
        {
            "schema": SCHEMA,
            "first_bad": commit and commit.id,
            "author": commit and commit.author,
            "subject": commit and commit.subject,
            **vars(result),
            "diff": result.diff and diff_fields(result.diff),
            "warnings": bisect_warnings(result),
        }
    )
