"""Data-parallel submeshes: groups of chips that run the same work at the same time.

Each submesh is sent its own calls, so `abc` on chips 0-1 and `abc` on chips 2-3 look like two
passes. Here such calls get one number, and then merge like the rows of any other op.

A *stint* is one replay on one submesh, or its eager calls from one replay or phase to the next.
Stints of the same ops that overlap in time make a *round*.
"""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import polars as pl
from polars import col

from tenspeed.trace.phases import is_boundary
from tenspeed.trace.repeats import as_text
from tenspeed.units import numbered

# Stints overlap if this share of the later one's calls were sent while the other had work to do.
# It is low because calls that compile overlap with nothing.
_MIN_OVERLAP_SHARE = 0.1
_MOST = 1 / 2


@dataclass(eq=False)
class _Stint:
    submesh: int  # its lowest chip
    shape: tuple[object, ...]  # its size and hosts, and whether it is replayed
    trace_id: int | None
    replay: int | None
    calls: list[int]  # for a replay, those of its whole trace, though rows may be lost
    text: str  # a letter for each of `calls`
    positions: dict[int, int]  # the op of each index into `calls` that ran
    sent_ns: list[int]  # on the host's clock
    done_ns: list[int]  # the earliest that each can have ended
    offset: int = 0  # where `text` starts in that of its round's first stint


@dataclass(frozen=True)
class Submeshes:
    rows: pl.DataFrame | None = None  # with `submesh`, and one `call` for all; None if none merge
    warnings: tuple[str, ...] = ()


def with_sent_ns(rows: pl.DataFrame) -> pl.DataFrame:
    """When the host sent each row, at the earliest. `rows` are one file's, with its captures.

    A replayed row has the host time of its capture, but was sent after every row above it.
    """
    host = col("host_start_ns")
    return rows.with_columns(
        sent_ns=pl.when(col("replay").is_null()).then(host).otherwise(host.cum_max())
    )


def find_submeshes(rows: pl.DataFrame, ops: pl.DataFrame, devices: int) -> Submeshes:
    """`rows` and `ops` are as `merge` returns them."""
    own = ops.select("position", "kind", "chips", "call", "call_count").filter(kind="device")
    own = own.with_row_index().filter(col("chips") < devices, col("call") != col("call_count"))
    # Calls on some chips only, here and there, are lost rows or single-chip ops of a whole mesh.
    if own.is_empty() or len(own) <= _MOST * (own["index"][-1] - own["index"][0]):
        return Submeshes()
    calls = (
        rows.filter(col("position").is_in(own["position"].implode()))
        .sort("position", "chip")
        .group_by("position", maintain_order=True)
        .agg(
            col("call", "trace_id", "replay", "signature", "name_key", "collective").first(),
            col("sent_ns").min(),
            col("kernel_ns").max(),
            col("chip"),
        )
    )
    of_chip = _submesh_of_chip(calls["chip"].unique().to_list())
    if len(set(of_chip.values())) < 2:
        return Submeshes()
    hosts = dict(rows.select("chip", "file").drop_nulls().unique().iter_rows())
    stints = _stints(calls, ops, of_chip, hosts)
    rounds = _rounds(stints)
    if _is_pipeline(rounds):
        rounds = [[stint] for stint in stints]
    warnings = _about_unmerged(rounds, of_chip)
    if all(len(one) == 1 for one in rounds):
        return Submeshes(warnings=warnings)
    return Submeshes(_renumbered(rows, rounds), warnings)


def _submesh_of_chip(chip_sets: list[list[int]]) -> dict[int, int]:
    """Chips that share a call are one submesh, which is named by its lowest chip."""
    groups: list[set[int]] = []
    for chips in map(set, chip_sets):
        touched = [group for group in groups if group & chips]
        groups = [*(group for group in groups if not group & chips), chips.union(*touched)]
    return {chip: min(group) for group in groups for chip in group}


def _stints(
    calls: pl.DataFrame, ops: pl.DataFrame, of_chip: dict[int, int], hosts: dict[int, int]
) -> list[_Stint]:
    """In the order that they begin."""
    signposts = ops.select("kind", "name", "position").filter(kind="signpost")
    edges = signposts["position"].filter(
        pl.Series(map(is_boundary, signposts["name"]), dtype=pl.Boolean)
    )
    eager = col("replay").is_null()
    kernel = col("kernel_ns").fill_null(0)
    # With no host times, take it that the host waited for each eager call.
    waited = (kernel * eager).cum_sum() - kernel * eager
    calls = calls.with_columns(
        submesh=col("chip").list.first().replace_strict(of_chip),
        sent_ns=col("sent_ns").fill_null(strategy="forward").fill_null(waited),
        # A collective's settings name its own chips.
        work=pl.when("collective")
        .then(-col("name_key").cast(pl.Int64))
        .otherwise("signature")
        .rank("dense"),
        part=pl.when(eager).then(edges.search_sorted(calls["position"])),
    )
    queued = kernel.cum_sum()  # a call starts when it has been sent, and the last is done
    calls = calls.with_columns(
        letter=pl.Series(list(as_text(calls["work"]))),
        done_ns=(queued + (col("sent_ns") - queued + kernel).cum_max()).over("submesh"),
        stint=pl.struct("trace_id", "replay", "part").rle_id().over("submesh"),
    )
    replayed = calls.filter(~eager).unique(["submesh", "trace_id", "call"]).sort("call")
    captured = replayed.partition_by("submesh", "trace_id", as_dict=True)
    stints = []
    for (submesh, _), own in calls.group_by("submesh", "stint", maintain_order=True):
        trace_id, replay = own["trace_id"][0], own["replay"][0]
        whole = own if replay is None else captured[submesh, trace_id]
        index = range(len(own)) if replay is None else whole["call"].search_sorted(own["call"])
        chips = [chip for chip in of_chip if of_chip[chip] == submesh]
        stints.append(
            _Stint(
                submesh=submesh,
                shape=(len(chips), frozenset(hosts[chip] for chip in chips), replay is None),
                trace_id=trace_id,
                replay=replay,
                calls=whole["call"].to_list(),
                text="".join(whole["letter"]),
                positions=dict(zip(index, own["position"], strict=True)),
                sent_ns=own["sent_ns"].to_list(),
                done_ns=own["done_ns"].to_list(),
            )
        )
    return stints


def _rounds(stints: list[_Stint]) -> list[list[_Stint]]:
    """Every stint is in one round, perhaps alone."""
    rounds: list[list[_Stint]] = []
    running: list[list[_Stint]] = []
    for stint in stints:
        running = [one for one in running if one[-1].done_ns[-1] > stint.sent_ns[0]]
        is_last = stint is stints[-1]
        for one in sorted(running, key=lambda one: one[0].replay != stint.replay):
            lacks_it = all(other.submesh != stint.submesh for other in one)
            if lacks_it and _overlap(one[-1], stint) and _join(one, stint, cut=is_last):
                break
        else:
            rounds.append([stint])
            running.append(rounds[-1])
    # Submeshes compile in turn, so the warm-ups before their first round do not overlap.
    first = next((n for n, one in enumerate(rounds) if len(one) > 1), 0)
    warm_ups: list[list[_Stint]] = []
    for (stint,) in rounds[:first]:
        fitting = (one for one in warm_ups if all(other.submesh != stint.submesh for other in one))
        if not any(one[0].text == stint.text and _join(one, stint) for one in fitting):
            warm_ups.append([stint])
    return warm_ups + rounds[first:]


def _overlap(earlier: _Stint, later: _Stint) -> bool:
    """Whether both had work at once, or the host went back and forth between them."""
    latest = [bisect_right(earlier.sent_ns, sent) - 1 for sent in later.sent_ns]
    pairs = zip(latest, later.sent_ns, strict=True)
    busy = sum(n >= 0 and sent < earlier.done_ns[n] for n, sent in pairs)
    turns = len(set(latest)) - 1
    return busy >= _MIN_OVERLAP_SHARE * len(latest) or turns >= _MOST * len(latest)


def _join(one: list[_Stint], stint: _Stint, *, cut: bool = False) -> bool:
    """Adds the stint to the round, if it is the same work.

    One of the two may have run more passes, as `abc abc` beside `abc`. It is then lined up by the
    host's clock. If the file may have been `cut`, the stint may stop anywhere.
    """
    first = one[0]
    short, long = sorted((stint, first), key=lambda each: len(each.text))
    same_ops = set(short.text) == set(long.text)
    if first.shape != stint.shape:
        return False
    at_start = long.text.startswith(short.text) and (same_ops or (cut and short is stint))
    at_end = long.text.endswith(short.text) and same_ops
    extra = len(long.text) - len(short.text)
    offsets = [0] * at_start + [extra] * at_end
    if not offsets:
        return False
    if stint.replay is None:
        offsets.sort(key=lambda n: abs(long.sent_ns[n] - short.sent_ns[0]))
    stint.offset = offsets[0] if short is stint else -offsets[0]
    one.append(stint)
    return True


def _is_pipeline(rounds: list[list[_Stint]]) -> bool:
    """A pipeline's middle stages are alike, but its ends have their layers and something more."""
    merged = [one for one in rounds if len(one) > 1]
    twins = {stint.submesh for one in merged for stint in one}
    shared = {letter for one in merged for letter in one[0].text}
    lone: dict[int, set[str]] = defaultdict(set)
    for stint in (one[0] for one in rounds if one[0].submesh not in twins):
        lone[stint.submesh] |= set(stint.text)
    return any(ops - shared and len(ops & shared) > _MOST * len(shared) for ops in lone.values())


def _about_unmerged(rounds: list[list[_Stint]], of_chip: dict[int, int]) -> tuple[str, ...]:
    for (earlier, *twins), (later, *more_twins) in pairwise(rounds):
        apart = earlier.submesh != later.submesh and earlier.shape[1:] == later.shape[1:]
        if apart and not (twins and more_twins) and _overlap(earlier, later):
            a, b = (
                numbered("chip", [chip for chip in of_chip if of_chip[chip] == stint.submesh])
                for stint in (earlier, later)
            )
            return (
                f"Submeshes ({a}; {b}) ran different work at the same time, so kernel time adds "
                "theirs up, and may be more than a step takes. See `report --group-by chip`.",
            )
    return ()


def _renumbered(rows: pl.DataFrame, rounds: list[list[_Stint]]) -> pl.DataFrame:
    """The rows of a round take the calls of one of its stints, and each replay one number."""
    table = []
    captures: dict[str, _Stint] = {}  # by its ops, the trace that stands for all submeshes'
    replays: dict[int | None, int] = defaultdict(int)
    for one in rounds:
        leader = min(one, key=lambda stint: (-len(stint.text), stint.submesh))
        offset, replay = leader.offset, None
        if leader.replay is not None:
            leader = captures.setdefault(leader.text, leader)
            replay = replays[leader.trace_id] = replays[leader.trace_id] + 1
        for stint in one:
            for index, position in stint.positions.items():
                at = index + stint.offset - offset
                call = leader.calls[at] if 0 <= at < len(leader.calls) else stint.calls[index]
                table.append((position, call, leader.trace_id, replay, stint.submesh))
    names = ["position", "call", "trace_id", "replay", "submesh"]
    rows = rows.with_columns(submesh=pl.lit(-1, pl.Int64))  # stays for an op of the whole mesh
    new = pl.DataFrame(table, {name: rows.schema[name] for name in names}, orient="row")
    changed = rows.update(new, on="position", include_nulls=True)
    # Close up the numbers that went out of use, which would otherwise look like lost rows.
    unused = rows["call"].filter(~rows["call"].is_in(changed["call"].implode())).unique().sort()
    same_op = ["call", "trace_id", "replay", "name_key"]
    return changed.with_columns(
        call=col("call") - unused.drop_nulls().search_sorted(changed["call"]),
        signature=pl.when("collective")
        .then(col("signature").min().over(same_op))
        .otherwise("signature"),
    )


def of_slowest(rows: pl.DataFrame, edges: list[int]) -> pl.DataFrame:
    """Each op's rows on one submesh: the slowest in its stretch between two `edges` (positions).

    Submeshes do not wait for each other. If one takes 3 + 1 and another 1 + 3, the pass takes 4.
    """
    rows = rows.with_columns(
        stretch=pl.Series(sorted(edges), dtype=pl.Int64).search_sorted(
            rows["position"].cast(pl.Int64), side="right"
        ),
    )
    kernel = col("kernel_ns") * ~col("beside")
    times = rows.group_by("stretch", "submesh", "position").agg(
        ns=pl.when(col("collective").first()).then(kernel.mean()).otherwise(kernel.max())
    )
    chosen = (
        times.with_columns(total=col("ns").sum().over("stretch", "submesh"))
        .sort(col("ns").is_null(), -col("total"), "submesh")
        .unique("position", keep="first")
    )
    kept = rows.join(chosen, on=["position", "submesh"], how="semi", maintain_order="left")
    return kept.drop("stretch")
