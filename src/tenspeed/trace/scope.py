"""Choosing which part of a trace to report on: first a region, then a pass in it.

By default, the region is the last `start` to `stop` that has ops, or else the whole trace. If
signposts in it name phases, it narrows to the last step of decode. If it then holds several
passes, the last whole one is taken. So the scope of `x [start] a [stop] y [start] bc [stop] z` is
`bc`, that of `[prefill] p [decode] d [decode] e` is `e`, and that of `abc abc ab` is the second
`abc`. Between signposts that the user names, every op is taken unless a pass is named too.
"""

import re
import shlex
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches

from tenspeed.errors import TenspeedError
from tenspeed.trace.aside import without_set_up
from tenspeed.trace.model import Trace
from tenspeed.trace.passes import Pass, find_passes, fullest
from tenspeed.trace.phases import DECODE, PhaseStep
from tenspeed.trace.regions import Region, Signpost
from tenspeed.units import listing, numbered

EVERYTHING = "everything"  # the whole trace, in words
# An error about a signpost lists this many titles, the first few for being close to the one wanted.
_MAX_TITLES_LISTED, _MAX_CLOSE_TITLES = 40, 3


@dataclass(frozen=True)
class Scope:
    start: int  # positions in `Trace.ops`
    stop: int
    text: str  # what was chosen, in words
    opener: Signpost | None = None
    pass_number: int | None = None
    may_be_layer: bool = False
    stray_ops: int = 0  # device ops of the region that belong to no pass
    phase: str | None = None  # if it was chosen as a step of one
    one_step: bool = False  # its phase has other steps, so repeats inside it are most likely layers
    advice: str = ""  # how to choose another phase


@dataclass(frozen=True)
class Choice:
    """The flags that choose a scope."""

    everything: bool = False
    start_signpost: str | None = None
    end_signpost: str | None = None
    pass_number: int | None = None
    region: str | None = None

    def __post_init__(self) -> None:
        if self.everything and (self.is_named or self.pass_number is not None):
            raise TenspeedError("--all takes every op. Drop it, or drop the other choice of scope.")
        if self.region is not None and (self.start_signpost, self.end_signpost) != (None, None):
            raise TenspeedError("--region has signposts of its own. Drop it, or drop the others.")

    @property
    def is_named(self) -> bool:
        return (self.start_signpost, self.end_signpost, self.region) != (None, None, None)

    def part_of(self, trace: Trace) -> Trace:
        """The trace to choose a scope in. What is named takes every op, a compiler's set-up too."""
        return trace if self.everything or self.is_named else without_set_up(trace)

    def named_scope(self, trace: Trace) -> Scope:
        if self.region is None:
            return between(trace, self.start_signpost, self.end_signpost)
        return _named_region(trace, self.region)


def nothing_in(trace: Trace, scope: Scope) -> TenspeedError:
    """For a scope with no op to report on."""
    if not trace.measured:
        return TenspeedError(
            f"{trace.sources[0]}: no op is in what was chosen ({scope.text}). Choose another part."
        )
    return TenspeedError(
        f"{trace.sources[0]}: no device op has a valid time in what was chosen ({scope.text}). "
        "Choose another part, or profile again."
    )


def choose_scope(trace: Trace, choice: Choice) -> Scope:
    pass_number = choice.pass_number
    if choice.is_named:
        scope = choice.named_scope(trace)
        return scope if pass_number is None else _one_pass(trace, scope, pass_number)
    scope = whole(trace)
    if choice.everything:
        return scope
    # --pass counts across the whole trace, if that has passes.
    if pass_number is None or len(trace.passes) < 2:
        scope = _last_start_to_stop(trace) or scope
    step = _last_step(trace, scope) if pass_number is None else None
    return _one_pass(trace, step or scope, pass_number)


def _last_step(trace: Trace, region: Scope) -> Scope | None:
    """The last whole step of decode, or else of prefill, if the region has several steps."""
    if len(trace.steps) < 2:
        return None
    device = trace.ops["kind"].eq("device").arg_true().to_list()
    found: list[tuple[PhaseStep, Scope, int]] = []  # each with its number of ops
    for step in trace.steps:
        span = _span(trace, step.opener, step.closer)
        ops = bisect_left(device, span.stop) - bisect_left(device, span.start)
        if ops and region.start <= span.start and span.stop <= region.stop:
            found.append((step, span, ops))
    if len(found) < 2:
        return None
    own = [one for one in found if one[0].phase == DECODE] or found
    # A step that the file ends in, with fewer ops than the one before, was cut short.
    cut = len(own) > 1 and own[-1][0].closer is None and own[-1][2] < own[-2][2]
    step, span, _ = own[-2 if cut else -1]
    advice = f"The {step.phase} step after it is unfinished. " if cut else ""
    if others := [other for other, _, _ in found if other.phase != step.phase]:
        opener, closer = others[-1].opener, others[-1].closer
        advice += f"For {others[-1].phase}, give --start-signpost {shlex.quote(opener.label)}"
        advice += f" --end-signpost {shlex.quote(closer.title)}." if closer else "."
    return replace(
        span,
        text=f"the {step.phase} {span.text}",
        phase=step.phase,
        one_step=len(own) > 1,
        advice=advice.strip(),
    )


def _last_start_to_stop(trace: Trace) -> Scope | None:
    closer = None
    for signpost in reversed(trace.signposts):
        if signpost.title == "stop":
            closer = signpost
        elif signpost.title == "start" and closer:
            if has_ops(trace, scope := _span(trace, signpost, closer)):
                return scope
            closer = None
    return None


def whole(trace: Trace) -> Scope:
    return Scope(0, len(trace.ops), EVERYTHING)


def has_ops(trace: Trace, scope: Scope) -> bool:
    return bool((trace.ops["kind"][scope.start : scope.stop] == "device").any())


def between(trace: Trace, start: str | None, end: str | None) -> Scope:
    """From the first signpost titled `start` to the first `end` after it."""
    opener = None if start is None else _signpost(trace, start, after=-1)
    closer = None if end is None else _signpost(trace, end, opener.position if opener else -1)
    return _span(trace, opener, closer)


def _named_region(trace: Trace, wanted: str) -> Scope:
    """By its name, its path or its opening signpost. Of several, `NAME#2` is the second, and
    `NAME` the last that has ops and was not cut short."""

    def called(text: str) -> list[Region]:
        text = text.replace(",", ";").strip()
        exact = [r for r in trace.regions if text in (r.name, r.path, r.opener.title)]
        return exact or [r for r in trace.regions if text.lower() == r.name.lower()]

    def span(region: Region) -> Scope:
        return _span(trace, region.opener, region.closer)

    found, numbered_as = called(wanted), re.fullmatch(r"(.+)#(\d{1,9})", wanted)
    if found:
        closed = [region for region in found if region.paired] or found
        chosen = next((r for r in reversed(closed) if has_ops(trace, span(r))), closed[-1])
    elif numbered_as and 0 < int(numbered_as[2]) <= len(found := called(numbered_as[1])):
        chosen = found[int(numbered_as[2]) - 1]
    else:
        names = _listed(wanted, Counter(region.name for region in trace.regions))
        fix = f"Use {names}" if names else "It has none, so drop the flag"
        raise TenspeedError(f"{trace.sources[0]}: no region is called {wanted!r}. {fix}.")
    if len(found) == 1:
        return replace(span(chosen), text=f"region '{chosen.name}'")
    text = f"region '{chosen.name}', number {found.index(chosen) + 1} of {len(found):,}"
    first, every = shlex.quote(f"{chosen.name}#1"), shlex.quote(f"region={chosen.name}")
    advice = f"--region {first} takes the first, and --filter {every} takes them together."
    return replace(span(chosen), text=text, advice=advice)


def after_last_signpost(trace: Trace) -> Scope:
    """The last stretch between signposts that has ops."""
    closer = None
    for opener in [*reversed(trace.signposts), None]:
        scope = _span(trace, opener, closer)
        if has_ops(trace, scope):
            break
        closer = opener
    return scope if trace.signposts else whole(trace)


def _span(trace: Trace, opener: Signpost | None, closer: Signpost | None) -> Scope:
    begins = f"signpost '{opener.label}'" if opener else "the beginning"
    ends = f"'{closer.label}'" if closer else "the end"
    stop = closer.position if closer else len(trace.ops)
    return Scope(opener.position + 1 if opener else 0, stop, f"from {begins} to {ends}", opener)


def _signpost(trace: Trace, wanted: str, after: int) -> Signpost:
    """The first after a position with this title, or `TITLE#N`. The profiler writes `,` as `;`."""
    spellings = (wanted, wanted.replace(",", ";").strip())
    matches = [s for s in trace.signposts if s.title in spellings] or [
        s for s in trace.signposts if f"{s.title}#{s.nth}" in spellings
    ]
    if later := [s for s in matches if s.position > after]:
        return later[0]
    source = trace.sources[0]
    if matches:
        raise TenspeedError(
            f"{source}: no signpost {wanted!r} comes after the start. Check their order."
        )
    if not trace.signposts:
        raise TenspeedError(f"{source}: it has no signposts, so no {wanted!r}. Drop the flag.")
    choices = _listed(wanted, {s.title: s.nth for s in trace.signposts})
    raise TenspeedError(f"{source}: no signpost is called {wanted!r}. Use {choices}.")


def _listed(wanted: str, times: Mapping[str, int]) -> str:
    close = get_close_matches(re.sub(r"#\d+$", "", wanted), times, n=_MAX_CLOSE_TITLES)
    titles = [
        f"'{title}'" + (f" ({times[title]} times)" if times[title] > 1 else "")
        for title in dict.fromkeys([*close, *times])
    ]
    return listing(titles, _MAX_TITLES_LISTED)


def region_of(trace: Trace, choice: Choice) -> Scope:
    """The scope before a pass is chosen in it."""
    if choice.everything or choice.pass_number is not None:
        return choose_scope(trace, choice)
    if not choice.is_named:
        region = _last_start_to_stop(trace) or whole(trace)
        step = _last_step(trace, region)
        # If the step is the region's last pass too, the passes before it show its noise.
        if step and not _is_last_pass(trace, region, step):
            return step
        return region
    return choice.named_scope(trace)


def _is_last_pass(trace: Trace, region: Scope, step: Scope) -> bool:
    inside, _ = passes_in(trace, region)
    if len(inside) < 2 or not (numbers := fullest(inside)):
        return False
    last = inside[max(numbers)]
    ops = trace.ops["kind"][step.start : step.stop].eq("device").sum()
    return step.start <= last.start and last.stop <= step.stop and last.ops == ops


def passes_in(trace: Trace, scope: Scope) -> tuple[dict[int, Pass], int]:
    """The passes that lie wholly in the scope, by number, and how many those are out of."""
    # Passes keep their numbers in the whole trace. If none of those reaches into the scope, the
    # scope is searched by itself.
    passes = trace.passes
    overlap = len(passes) > 1 and any(p.start < scope.stop and p.stop > scope.start for p in passes)
    if scope.phase:  # a pass of the whole trace may hold a prefill and all its decode steps
        overlap = overlap and any(scope.start <= p.start < p.stop <= scope.stop for p in passes)
    if not overlap and scope != whole(trace):
        passes = find_passes(
            trace.ops[scope.start : scope.stop], None if trace.measured else trace.plan
        )
    inside = {
        n: p for n, p in enumerate(passes, 1) if scope.start <= p.start < p.stop <= scope.stop
    }
    repeats_may_be_steps = scope.phase == DECODE and not scope.one_step
    if scope.phase and not repeats_may_be_steps and not all(p.certain for p in inside.values()):
        return {}, 1
    return inside, len(passes)


def _numbered(trace: Trace, scope: Scope, inside: dict[int, Pass]) -> Scope:
    """A step that is one of the trace's passes keeps that number."""
    if scope.phase and len(trace.passes) > 1:
        for number, one in inside.items():
            if trace.passes[number - 1 : number] == [one]:
                return replace(scope, pass_number=number)
    return scope


def _one_pass(trace: Trace, scope: Scope, number: int | None) -> Scope:
    """The pass with this number, or else the last whole one, if the scope is repeated passes."""
    inside, total = passes_in(trace, scope)
    if number is None:
        number = max(fullest(inside), default=None)
        if number is None or len(inside) < 2:
            return _numbered(trace, scope, inside)
    if number not in inside:
        found = f"only {numbered('number', inside)}" if inside else "no whole one"
        raise TenspeedError(
            f"{trace.sources[0]}: there is no pass {number} in {scope.text}, but {found}. "
            "Choose among those, or drop --pass."
        )
    one = inside[number]
    notes = [one.kind] if trace.measured or one.kind == "replay" else []  # a plan is never warm
    notes += [] if one.whole else ["incomplete"]
    text = f"pass {number} of {total}" + (f" ({', '.join(notes)})" if notes else "")
    text += "" if scope == whole(trace) else f" {'of ' if scope.phase else ''}{scope.text}"

    # A pass takes the host ops that lead up to it, and the last one those that follow.
    device = trace.ops["kind"][scope.start : scope.stop].eq("device").arg_true() + scope.start
    before, after = device.filter(device < one.start), device.filter(device >= one.stop)
    return replace(
        scope,
        start=before[-1] + 1 if len(before) else scope.start,
        stop=one.stop if len(after) else scope.stop,
        text=text,
        # --pass does not count the passes that were found inside a phase.
        pass_number=None if scope.phase and one not in trace.passes else number,
        may_be_layer=not one.certain,
        stray_ops=len(device) - sum(p.ops for p in inside.values()),
    )
