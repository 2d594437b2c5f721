"""An event in one sentence, such as `76 tests slower by a median of 7.1%`.

A model's event has its title from workloads/titles.py.
"""

from statistics import median

from tenspeed.history.model import SeriesChange, name_of
from tenspeed.units import count, listing

LEADS = {"jump": "Provisional: ", "creep": "Creep: ", "odd": "For one run: "}
_NAMED_MULTIPLE = 3  # a change this many times the median is named apart from the rest
_MAX_NAMED_TESTS = 2  # more are counted, not named


def title_of(kind: str, changes: list[SeriesChange], is_open: bool) -> str:
    # A benchmark record's test is its model already.
    workloads = {c.workload for c in changes if not c.workload.startswith(c.test)}
    model = f"{min(workloads)}: " if len(workloads) == 1 and min(workloads) else ""
    if kind in ("failing", "vanished"):
        return f"{model}{_names(changes)} {'began to fail' if kind == 'failing' else 'vanished'}"
    risen = [change for change in changes if change.percent is None]
    slower = [change for change in changes if (change.percent or 0) > 0]
    faster = [change for change in changes if (change.percent or 0) < 0]
    parts = [f"{_names(risen)} rose from 0"] if risen else []
    parts += (_moved(some, word) for some, word in ((slower, "slower"), (faster, "faster")) if some)
    text = "; ".join(parts if changes[0].is_worse else reversed(parts))
    if starts := [change.since for change in changes if change.since]:
        text += f", from {min(starts):%Y-%m-%d} to {max(c.time for c in changes):%Y-%m-%d}"
    if move := next((change.host_move for change in changes if change.host_move), None):
        text += f", on a move from the host {move}"
    over = sum(bool(change.undone) for change in slower)
    if is_open and 2 * over >= len(slower) > 0:
        text += f" ({over:,} of the {len(slower):,} slowdowns are over)"
    return LEADS.get(kind, "") + model + text


def _moved(changes: list[SeriesChange], word: str) -> str:
    sizes = [abs(change.percent or 0) for change in changes]
    size, top = median(sizes), changes[sizes.index(max(sizes))]
    top = changes[0] if top.delta_ns else top  # in a model, the most time lost
    rest = [c for c in changes if (c.test, c.metric) != (top.test, top.metric)]
    what = f"{_names(changes)} {word}"
    if rest and (top.delta_ns or max(sizes) >= _NAMED_MULTIPLE * size):
        size = median(abs(change.percent or 0) for change in rest)
        what = f"{_names([top])} {word} by {abs(top.percent or 0):,.1f}%, and {_names(rest)}"
    return f"{what} {'by a median of' if len(changes) > 1 else 'by'} {size:,.1f}%"


def _names(changes: list[SeriesChange]) -> str:
    tests = [*dict.fromkeys(name_of(change.test, change.metric) for change in changes)]
    few = len(tests) <= _MAX_NAMED_TESTS
    return listing(tests, _MAX_NAMED_TESTS) if few else count(len(tests), "test")
