"""What `tenspeed tune` shows."""

import shlex
from collections.abc import Iterator

from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import Column, headline, numbers, paragraph, safe, sections, table
from tenspeed.tune.chosen import measured_ns
from tenspeed.tune.driver import Tuned
from tenspeed.tune.timing import CONFIDENCE_PERCENT, NOT_MEASURED, saving_ns
from tenspeed.tune.trials import Gain, Trial, TunedCall
from tenspeed.units import count, duration, listing, percent, signed

_ROWS = 5  # of candidates, for each call
_ALIKE = 1.25  # at most, between a call's time alone and in the model


def warnings_of(tuned: Tuned) -> list[str]:
    warnings = [*tuned.warnings]
    for subject in tuned.subjects:
        if why := subject.trials[0].reason:
            warnings.append(
                f"ID {subject.id} was not tuned, since even as it is, {why.rstrip('.')}."
            )
        elif lost := sum(one.reason == NOT_MEASURED for one in subject.candidates):
            warnings.append(
                f"ID {subject.id}: {count(lost, 'candidate')} not measured. Use --rerun."
            )
        if not subject.compared:
            warnings.append(
                f"ID {subject.id}: the original's output is constant, so equal outputs prove "
                "nothing. Check the model's accuracy after any change."
            )
        if subject.best:
            warnings += _doubts(tuned, subject, subject.best)
    return warnings


def _doubts(tuned: Tuned, subject: TunedCall, gain: Gain) -> Iterator[str]:
    """Why the model may gain less than the call did alone."""
    if (more := gain.trial.ops - (gain.trial.before or gain.trial).ops) > 0:
        yield (
            f"ID {subject.id}: the faster call has {count(more, 'more op')}, and only kernels were "
            f"timed. It gains nothing if an op takes {duration(gain.saved_ns / more)} to dispatch, "
            "so time the whole model."
        )
    in_model_ns = _in_model_ns(tuned, subject, gain)
    if max(in_model_ns, gain.before_ns) > _ALIKE * min(in_model_ns, gain.before_ns):
        yield (
            f"ID {subject.id} takes {duration(gain.before_ns)} alone but {duration(in_model_ns)} "
            "in the trace, so the gain may not carry over. Its time may depend on its values, "
            "such as positions, which are random here."
        )


def _in_model_ns(tuned: Tuned, subject: TunedCall, gain: Gain) -> float:
    """The mean time of what the winner replaces: in the trace, or if that is a plan, alone."""
    calls = subject.calls_like(gain.trial)
    chained = gain.trial.candidate.with_follower
    followers = [one.follower.recorded for one in calls if chained and one.follower]
    total_ns = measured_ns(tuned.report, [*calls, *followers])
    return total_ns / len(calls) if total_ns else gain.before_ns


def tune_lines(tuned: Tuned) -> list[str]:
    parts = [part for subject in tuned.subjects for part in _subject(tuned, subject)]
    path = safe(shlex.quote(str(tuned.path)))
    if tuned.timed:
        again = ["After pasting, run `tenspeed plan` again: later ops may find L1 laid out anew."]
        pastes = any(one.best for one in tuned.subjects)
        return sections(*parts, [*again * pastes, f"Every candidate's code is in {path}"])
    said = "Nothing was timed. On a card, run this again without --no-card, or time the file:"
    return sections(*parts, [said, f"    tenspeed sweep {path}"])


def _subject(tuned: Tuned, subject: TunedCall) -> list[list[str]]:
    good = [one for one in subject.candidates if not one.reason]
    if subject.trials[0].reason:
        verdict = "not tuned"
    elif not subject.candidates:
        verdict = "no other way to make this call is known"
    elif not (tuned.timed and any(one.kernel_ns for one in subject.trials)):
        verdict = f"ttnn accepts {len(good)} of {count(len(subject.candidates), 'candidate')}"
    elif subject.best:
        verdict = f"{percent(100 * subject.best.saved_ns / subject.best.before_ns)} less time"
    else:
        verdict = f"nothing was faster, of {count(len(subject.candidates), 'candidate')}"
    name = subject.recorded.call.name
    head = headline(f"{_lines(tuned, subject)}: {name} (ID {subject.id}): {verdict}")
    if subject.best:
        head += _gain(tuned, subject, subject.best)
        return [head, *_before_and_after(subject.best.trial, "After"), _table(subject, good)]
    if tuned.timed or not good:
        return [head, _table(subject, good)]
    return [head, *_before_and_after(good[0], "The first to try"), _table(subject, good)]


def _lines(tuned: Tuned, subject: TunedCall) -> str:
    labels = tuned.report.trace.place_labels
    places = (one.steps[0].place for one in (subject.recorded, *subject.alike))
    return listing([*dict.fromkeys(labels[n] for n in places if n is not None)], 2) or "No line"


def _gain(tuned: Tuned, subject: TunedCall, gain: Gain) -> list[str]:
    calls, pass_ns = len(subject.calls_like(gain.trial)), tuned.report.totals.kernel_ns
    low, high = gain.saved_ns - gain.margin_ns, gain.saved_ns + gain.margin_ns
    said = (
        f"{duration(gain.before_ns)} becomes {duration(gain.after_ns)}, which saves "
        f"{duration(low)} to {duration(high)} ({CONFIDENCE_PERCENT}% interval)."
    )
    if calls:
        # A call that is quicker in the model than alone has less to save there.
        scale = min(1, _in_model_ns(tuned, subject, gain) / gain.before_ns)
        low, high = scale * low, scale * high
        said += f" The pass has {count(calls, 'such call')}, so it saves "
        said += f"{duration(calls * low)} to {duration(calls * high)}"
        if pass_ns:
            shares = (percent(100 * calls * ns / pass_ns) for ns in (low, high))
            said += f", or {' to '.join(shares)} of its kernel time"
        said += "."
    if gain.trial.pcc is not None and subject.compared:
        said += f" PCC with the original: {gain.trial.pcc:.5f}."
    return paragraph(
        said + " This changes numerics." * gain.trial.candidate.changes_numerics, hang=""
    )


def _before_and_after(trial: Trial, label: str) -> list[list[str]]:
    before = (trial.before or trial).candidate
    tensors = ", ".join(f"{t.name} is {'x'.join(map(str, t.shape))}" for t in before.call.tensors)
    titles = f"Before ({tensors}):", f"{label} ({trial.candidate.summary}):"
    return [
        [*paragraph(title), *(f"    {line}" for line in one.code.splitlines())]
        for title, one in zip(titles, (before, trial.candidate), strict=True)
    ]


def _table(subject: TunedCall, good: list[Trial]) -> list[str]:
    """The best few, and then why the others are not accepted."""
    rows = sorted(good, key=lambda one: -(saving_ns(one) or 0))[:_ROWS]
    shown = table(
        Column("Accepted", [one.candidate.summary for one in rows], left=True),
        numbers("Time", [one.kernel_ns for one in rows], duration),
        numbers("Change", map(saving_ns, rows), lambda ns: signed(-ns)),
        numbers("PCC", [one.pcc if subject.compared else None for one in rows], "{:.5f}".format),
        Column("Numerics", ["change" * one.candidate.changes_numerics for one in rows]),
    )
    lines = shown if rows else []
    failed = [one for one in subject.candidates if (one.reason or "").startswith("on the card")]
    for one in failed[:_ROWS]:
        lines += paragraph(f"Failed: {one.candidate.summary}: {one.reason}")
    rest = len(subject.candidates) - len(rows) - len(failed[:_ROWS])
    reasons = ", and the reason for each refusal" * (len(good) < len(subject.candidates))
    return lines + [f"--json has the other {rest}{reasons}."] * bool(rest)


def tune_json(tuned: Tuned, warnings: list[str]) -> bytes:
    ops = [_subject_json(one) for one in tuned.subjects]
    about = {"schema": SCHEMA, "measured": tuned.timed, "file": str(tuned.path)}
    return json_bytes(about | {"ops": ops, "warnings": warnings})


def _subject_json(subject: TunedCall) -> dict[str, object]:
    place, best = subject.recorded.place, None
    if gain := subject.best:
        calls = len(subject.calls_like(gain.trial))
        best = _trial_json(gain.trial) | {
            "kernel_ns": round(gain.after_ns),
            "before_ns": round(gain.before_ns),
            "saving_ns": round(gain.saved_ns),
            "margin_ns": round(gain.margin_ns),
            "calls": calls,
        }
    source = place and {"file": place.frame.file, "line": place.frame.line, "call": place.call}
    candidates = [*map(_trial_json, subject.candidates)]
    return {"id": subject.id, "source": source, "best": best, "candidates": candidates}


def _trial_json(trial: Trial) -> dict[str, object]:
    before = trial.before or trial
    return {
        "summary": trial.candidate.summary,
        "code": trial.candidate.code,
        "before": before.candidate.code,
        "accepted": not trial.reason,
        "reason": trial.reason,
        "changes_numerics": trial.candidate.changes_numerics,
        "kernel_ns": trial.kernel_ns and round(trial.kernel_ns),
        "before_ns": before.kernel_ns and round(before.kernel_ns),
        "pcc": trial.pcc,
    }
