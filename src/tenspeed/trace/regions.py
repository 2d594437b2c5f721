"""Regions: the stretches of ops that signposts mark. They nest and repeat.

Signposts are paired like brackets, by their titles. In `[net] a [mlp_start] b [mlp_end] [net_end]`,
`a` is in the region `net`, and `b` in `net / mlp`. A signpost with no partner runs to the next
such signpost, or to the end of the pair around it: in `[x] a [y] b`, `a` is in `x` and `b` in `y`.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import polars as pl

_OPENS = re.compile(r"(?:^|[\W_])(?:start|started|begin)$|^(?:start|begin)[\W_]")
_CLOSES = re.compile(r"(?:^|[\W_])(?:end|ended|stop|finish|finished|done)$|^(?:end|stop)[\W_]")
# Outer regions named in a path, so that runaway nesting cannot make each path as long as the file.
_MAX_OUTER_NAMES = 8


@dataclass(frozen=True)
class Signpost:
    title: str
    position: int
    nth: int  # among those of this title, from 1

    @property
    def label(self) -> str:
        """What to give --start-signpost to get this one."""
        return self.title if self.nth == 1 else f"{self.title}#{self.nth}"


@dataclass(frozen=True)
class Region:
    name: str
    path: str  # with the regions around it: "model / layer"
    opener: Signpost
    closer: Signpost | None
    stop: int  # the position where it ends
    paired: bool  # False if no signpost closes it by name


def signposts_of(ops: pl.DataFrame) -> list[Signpost]:
    seen: Counter[str] = Counter()
    signposts = []
    for title, position in ops.filter(kind="signpost").select("name", "position").iter_rows():
        seen[title] += 1
        signposts.append(Signpost(title, position, seen[title]))
    return signposts


def find_regions(signposts: list[Signpost], end: int) -> list[Region]:
    """The regions in the order that they open."""
    closers = _pair(signposts)
    # Walk backwards. For each level of nesting, `limits` has the signpost at which an unpaired
    # region would end. None is the end of the trace.
    ends: dict[Signpost, Signpost | None] = {}
    limits: list[Signpost | None] = [None]
    closing = set(closers.values())
    for signpost in reversed(signposts):
        if signpost in closing:
            limits.append(signpost)
        elif signpost in closers:
            ends[signpost] = closers[signpost]
            limits.pop()
        else:
            if not _CLOSES.search(signpost.title.lower()):
                ends[signpost] = limits[-1]
            limits[-1] = signpost

    regions = []
    around: list[Region] = []
    for opener, closer in reversed(ends.items()):
        while around and around[-1].stop <= opener.position:
            around.pop()
        name = _without(_OPENS, opener.title) or opener.title
        path = " / ".join([*(region.name for region in around[-_MAX_OUTER_NAMES:]), name])
        stop = closer.position if closer else end
        around.append(Region(name, path, opener, closer, stop, opener in closers))
        regions.append(around[-1])
    return regions


def _pair(signposts: list[Signpost]) -> dict[Signpost, Signpost]:
    """Each opener's closer. `mlp_end` closes the latest `mlp` or `mlp_start` that is still open."""
    closers = {}
    waiting: dict[str, list[Signpost]] = defaultdict(list)
    for signpost in signposts:
        title = signpost.title.lower()
        if _CLOSES.search(title):
            openers = waiting[_without(_CLOSES, title)]
            while openers and openers[-1] in closers:
                openers.pop()
            if openers:
                closers[openers.pop()] = signpost
        else:
            stem = _without(_OPENS, title)
            # "OftNet module started" is closed by "OftNet finished".
            for key in {stem, stem.removesuffix(" module")}:
                waiting[key].append(signpost)
    return closers


def _without(word: re.Pattern[str], title: str) -> str:
    found = word.search(title.lower())
    return (title[: found.start()] + title[found.end() :] if found else title).strip()


def innermost(regions: list[Region], positions: pl.Series) -> pl.Series:
    """The path of the innermost region around each position, or null."""
    # `paths[n]` holds from `edges[n]` to the next edge. The final None closes what is still open.
    edges: list[int] = [0]
    paths: list[str | None] = [None]
    around: list[Region] = []
    for region in [*regions, None]:
        while around and (region is None or around[-1].stop <= region.opener.position):
            edges.append(max(around.pop().stop, edges[-1]))
            paths.append(around[-1].path if around else None)
        if region:
            around.append(region)
            edges.append(region.opener.position)
            paths.append(region.path)
    index = pl.Series(edges, dtype=positions.dtype).search_sorted(positions, side="right") - 1
    return pl.Series("region", paths, dtype=pl.String).gather(index)
