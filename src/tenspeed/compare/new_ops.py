"""`--allow-new`: ops may come and go, as long as the pass is no slower for it.

New ops join their group's total. Its target grows only by the time that was saved elsewhere, and
never by more than the new ops take, so a saving still hides no slowdown of the other ops. If a
matmul gets 30 µs faster and two new ops take 40 µs, the total has 10 µs to fit in its margin.
"""

from collections.abc import Mapping

from tenspeed.compare.match import Match
from tenspeed.compare.sample import Sample
from tenspeed.formats.targets import Targets
from tenspeed.units import count


def paid_shares(new_ns: Mapping[str, float], saved_ns: Mapping[str, float]) -> dict[str, float]:
    """For each group, the share of its new ops' time that savings pay for. Times are of a pass.

    A group's savings go to its own new ops first. The rest is shared, since an op may have moved,
    as from every layer into the head.
    """
    owed = {group: max(0, ns - saved_ns[group]) for group, ns in new_ns.items()}
    spare = sum(max(0, saved_ns[group] - ns) for group, ns in new_ns.items())
    unpaid = max(0, 1 - spare / sum(owed.values())) if any(owed.values()) else 0
    return {group: 1 - unpaid * owed[group] / ns if ns else 1 for group, ns in new_ns.items()}


def allowed_kinds(
    sample: Sample, targets: Targets, matched: Match, *, unfinished: bool
) -> tuple[tuple[str, ...], str]:
    """Which of `new` and `missing` can be trusted to be a change to the model, and why not more.

    An op that was removed looks just like one whose row was lost, unless the run shows that it is
    whole: it starts and ends as the targets do, and no call count between is skipped.
    """
    record, calls = targets.record, sample.ops["call"]
    if unfinished or matched.unreached or sample.lost or sample.lacks_rows:
        return (), "it is cut short or lacks rows"
    if record and len(sample.stack) < len(record.layers):
        return (), f"it has fewer than the targets' {count(len(record.layers), 'layer')}"
    if not record:
        return ("new",), "these targets do not give the ops' order"
    if not matched.keeps_ends:
        return ("new",), "it may lack the targets' first or last op"
    if calls.drop_nulls().n_unique() < len(calls) or sample.ops["skipped"][1:].sum():
        return ("new",), "its call counts do not show that it has every row"
    return ("new", "missing"), ""
