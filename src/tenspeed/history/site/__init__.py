"""The history as a static dashboard: a page with the events, and a script of data for each track.

Scripts, because a page on disk may load those and may not fetch. The page asks for one only when
a view needs its samples, so years of runs add little to its opening.
"""

import base64
import gzip
import hashlib
import shlex
from bisect import bisect_left
from pathlib import Path

import msgspec
import numpy as np

from tenspeed import files
from tenspeed.history.detect.steps import Detection
from tenspeed.history.events import RECENT
from tenspeed.history.model import Event, History, Track
from tenspeed.history.site.categories import NAMES, categories
from tenspeed.history.site.models import ops_of, summary_of
from tenspeed.history.site.skips import Skips, read_skips
from tenspeed.history.workloads.lineup import PEAKS
from tenspeed.output.page import page
from tenspeed.records import MAIN

_SCRIPTS = "common data state events grid table export trend compare models site"


def write_site(folder: Path, history: History, repo: str | None, place: str) -> None:
    """`place` is the store that `history` was read from."""
    site = site_files(history, repo, read_skips(place, history))
    files.make_folder(folder)
    for name, content in site.items():
        files.write(folder / name, content)
    for path in folder.glob(f"track-{'[0-9a-f]' * 12}.js"):
        if path.name not in site:
            path.unlink()


def site_files(history: History, repo: str | None, skips: Skips | None = None) -> dict[str, bytes]:
    """By name. The page is last, so that it is never written before the data that it names."""
    site, tracks, models, used = {}, [], [], set[str]()
    for track, detection in zip(history.tracks, history.detections, strict=True):
        kinds = [categories(series.test, track.workload) for series in track.series]
        packed = _track(track, detection, kinds, skips or {})
        script = f'document.currentScript.packed = "{packed}";\n'.encode()
        # Named for its content, so that a page never draws the data of another writing.
        name = f"track-{hashlib.sha256(script).hexdigest()[:12]}.js"
        site[name], entry = script, {"label": track.label, "file": name}
        if track.ops:  # it has a view of its own, and its hundreds of ops stay out of the table
            models.append(entry | summary_of(track, detection, RECENT.days))
        else:
            tracks.append(entry)
            used.update(*kinds)

    newest = max(((t.times[-1], t.commits[-1]) for t in history.tracks if t.times), default=None)
    all_series = [series for track in history.tracks if not track.ops for series in track.series]
    by_label = {track.label: track for track in history.tracks}
    data = {
        "repo": repo,
        "tracks": tracks,
        "models": models,
        "peaks": PEAKS,
        "events": history.events,
        "commits": {event.id: _commits_of(event, by_label) for event in history.events},
        "branch_flag": "" if history.branch == MAIN else f" --branch {shlex.quote(history.branch)}",
        "newest": newest and newest[0],
        "recent_days": RECENT.days,
        "categories": NAMES,
        "many_metrics": len({series.metric for series in all_series}) > 1,
    }
    site["index.html"] = page(
        "history/site/site.html",
        scripts=[f"history/site/{name}.js" for name in _SCRIPTS.split()],
        styles=["output/page.css", "history/site/site.css"],
        history=history,
        newest=newest,
        tracks=[track["label"] for track in tracks],
        models=len({track.workload for track in history.tracks if track.ops}),
        runs=sum(len(track.times) for track in history.tracks),
        tests=len({series.test for series in all_series}),
        categories=[name for name in NAMES if name in used],
        data=_packed(data),
    )
    return site


def _commits_of(event: Event, tracks: dict[str, Track]) -> list[str]:
    """For the search: the ends of its ranges, and the commits of runs within them."""
    found = {event.previous_commit, event.commit}
    for label, previous, time in {(c.track, c.previous_commit, c.time) for c in event.changes}:
        found.add(previous)
        if track := tracks.get(label):
            run = min(bisect_left(track.times, time), len(track.times) - 1)
            start = next((n for n in range(run, -1, -1) if track.commits[n] == previous), run)
            found.update(track.commits[start : run + 1])
    return sorted(found)


def _track(track: Track, detection: Detection, kinds: list[list[str]], skips: Skips) -> str:
    about = {
        "times": track.times,
        "commits": track.commits,
        "series": track.series,
        "categories": kinds,
        "noise": detection.noise,
        "failures": [(*where, reason) for where, reason in track.failures.items()],
        "skips": skips.get(track.label, []),
        "aside": [time.date() for time in track.aside],
        "depth": track.samples.shape[2],
        **(ops_of(track) if track.ops else {}),
    }
    # Seven digits are more than any measurement has.
    arrays = (_base64(a.astype("<f4").tobytes()) for a in (track.samples, detection.levels))
    return " ".join([_packed(about), *arrays])


def _packed(data: object) -> str:
    return _base64(msgspec.json.encode(data, enc_hook=lambda value: np.asarray(value).tolist()))


def _base64(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, compresslevel=1, mtime=0)).decode()
