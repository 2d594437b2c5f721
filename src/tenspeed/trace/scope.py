"""Choosing which part of a trace to report on."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches

from tenspeed.errors import TenspeedError
from tenspeed.trace.model import Trace
from tenspeed.trace.passes import find_passes
from tenspeed.trace.regions import Signpost
from tenspeed.units import count, listing


@dataclass(frozen=True)
class Scope:
    start: int  # positions in `Trace.ops`
    stop: int
    text: str  # what was chosen, in words
    opener: Signpost | None = None
    pass_number: int | None = None


def choose_scope(
    trace: Trace,
    *,
    everything: bool = False,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
    pass_number: int | None = None,
) -> Scope:
    named = start_signpost is not None or end_signpost is not None
    if everything and (named or pass_number is not None):
        raise TenspeedError("--all takes every op. Drop it, or drop --pass and the signposts.")
    if named:
        scope = between(trace, start_signpost, end_signpost)
        return scope if pass_number is None else _one_pass(trace, scope, pass_number)
    scope = whole(trace)
    if everything:
        return scope
    if pass_number is None:
        for region in reversed(trace.regions):
            if region.closer and (region.opener.title, region.closer.title) == ("start", "stop"):
                marked = _span(trace, region.opener, region.closer)
                if has_ops(trace, marked):
                    scope = marked
                    break
    return _one_pass(trace, scope, pass_number)


def whole(trace: Trace) -> Scope:
    return Scope(0, len(trace.ops), "everything")


def has_ops(trace: Trace, scope: Scope) -> bool:
    return bool((trace.ops["kind"][scope.start : scope.stop] == "device").any())


def between(trace: Trace, start: str | None, end: str | None) -> Scope:
    """From the first signpost titled `start` to the first `end` after it."""
    opener = None if start is None else _signpost(trace, start, after=-1)
    closer = None if end is None else _signpost(trace, end, opener.position if opener else -1)
    return _span(trace, opener, closer)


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
    """By title, which the profiler writes with semicolons for commas, or as TITLE#N."""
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
    times = {s.title: s.nth for s in trace.signposts}
    close = get_close_matches(re.sub(r"#\d+$", "", wanted), times, n=3)
    titles = [
        f"'{title}'" + (f" ({times[title]} times)" if times[title] > 1 else "")
        for title in dict.fromkeys([*close, *times])
    ]
    raise TenspeedError(f"{source}: no signpost is called {wanted!r}. Use {listing(titles, 40)}.")


def _one_pass(trace: Trace, scope: Scope, number: int | None) -> Scope:
    """The pass with this number, or else the last whole one, if the scope is repeated passes."""
    is_whole = scope == whole(trace)
    passes = trace.passes if is_whole else find_passes(trace.ops[scope.start : scope.stop])
    if number is None:
        number = max((n for n, one in enumerate(passes, 1) if one.whole), default=None)
        if number is None or len(passes) < 2:
            return scope
    if not 1 <= number <= len(passes):
        raise TenspeedError(
            f"{trace.sources[0]}: there is no pass {number}, as only "
            f"{count(len(passes), 'pass')} can be told apart. Choose among those, or use --all."
        )
    one = passes[number - 1]
    text = f"pass {number} of {len(passes)} ({one.kind}{'' if one.whole else ', incomplete'})"
    text += "" if is_whole else f" {scope.text}"
    return replace(scope, start=one.start, stop=one.stop, text=text, pass_number=number)
