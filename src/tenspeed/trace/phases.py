"""Prefill and decode: the phases that signposts name, and the steps of each.

A title names a phase by one of its words, so `decode_3_start`, `DecodeStep` and `start decode` all
open a step of decode. `decoder` does not, nor does `decode_attention`, which is a part of a step.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from tenspeed.trace.regions import Region, Signpost

PREFILL, DECODE = "prefill", "decode"
_PHASE_WORDS = {
    PREFILL: {"prefill", "prefilling", "prompt"},
    DECODE: {"decode", "decoding", "generate", "generation"},
}
_CLOSING_WORDS = {"end", "ended", "stop", "finish", "finished", "done", "complete", "completed"}
_PART = re.compile(
    r"\b(?:layers?|blocks?|l \d+|attn|attention|sdpa|mlp|ffn|moe|experts?|\w*norm|rope|head|"
    r"embed\w*|cache|decoder|vae|image|video|audio)\b"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


@dataclass(frozen=True)
class PhaseStep:
    phase: str
    opener: Signpost
    closer: Signpost | None  # None if it runs to the end of the trace


@lru_cache(maxsize=4096)
def _words(title: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(title))


def _is_part(title: str) -> bool:
    return bool(_PART.search(" ".join(_words(title))))


@lru_cache(maxsize=4096)
def _phase_of(title: str) -> str | None:
    named = [phase for phase, words in _PHASE_WORDS.items() if words.intersection(_words(title))]
    # `decode_prompt_2` is a decode, but `prefill_and_decode` is neither.
    if len(named) > 1 and PREFILL not in _words(title):
        named = [DECODE]
    return named[0] if len(named) == 1 and not _is_part(title) else None


def _closes(title: str) -> bool:
    return not _CLOSING_WORDS.isdisjoint(_words(title))


def is_boundary(title: str) -> bool:
    """Whether the default scope can begin or end at this signpost."""
    return title in ("start", "stop") or _phase_of(title) is not None


def find_steps(signposts: list[Signpost], regions: list[Region]) -> list[PhaseStep]:
    """In order. They do not overlap."""
    if not any(_phase_of(signpost.title) for signpost in signposts):
        return []
    index = {signpost: n for n, signpost in enumerate(signposts)}
    closer_of = {index[r.opener]: index[r.closer] for r in regions if r.paired and r.closer}
    steps, at = [], 0
    while at < len(signposts):
        opener, end = signposts[at], at + 1
        if (phase := _phase_of(opener.title)) and not _closes(opener.title):
            end = closer_of.get(at) or _end_of_unpaired(signposts, at, closer_of)
            if _holds_steps(signposts[at + 1 : end], phase):
                end = at + 1
            else:
                steps.append(
                    PhaseStep(phase, opener, signposts[end] if end < len(signposts) else None)
                )
        at = end
    return steps


def _end_of_unpaired(signposts: list[Signpost], opener: int, closer_of: dict[int, int]) -> int:
    """The next signpost that neither names a part of the step nor is of a pair inside it."""
    at = opener + 1
    while at < len(signposts) and not _phase_of(title := signposts[at].title):
        if at in closer_of:
            at = closer_of[at]
        elif not _is_part(title):
            break
        at += 1
    return at


def _holds_steps(inside: list[Signpost], phase: str) -> bool:
    """As `decode` does around `decode_1` and `decode_2`, or `generate` around a `prefill`."""
    openers = [s.title for s in inside if _phase_of(s.title) and not _closes(s.title)]
    stems = {re.sub(r"\d+", "", title) for title in openers}
    repeated = phase == DECODE and len(stems) < len(openers)  # a prefill's chunks are one step
    return repeated or any(_phase_of(title) != phase for title in openers)
