"""A model layer by layer, and the whole of it from the few layers that were profiled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl
from polars import col

from tenspeed.compare.keys import Section, figures, keyed, sections_of
from tenspeed.compare.sample import Sample, sample_of, with_num_layers
from tenspeed.cost.beaten import UNBEATEN_FLOOR, about_beaten
from tenspeed.cost.rates import Costs, known_sum
from tenspeed.cost.work import Hints
from tenspeed.errors import TenspeedError
from tenspeed.formats.targets import GAP, KERNEL, MARGINS, Method
from tenspeed.trace.layers import Stack
from tenspeed.trace.model import Trace
from tenspeed.units import count, duration

FIGURES = [f"{metric}{end}" for metric in MARGINS for end in ("", "_min", "_max")]


@dataclass(frozen=True)
class Kind:
    """Layers of the same ops."""

    layers: list[int]  # from 1
    ops: int
    model_layers: float  # how many of them the whole model has


@dataclass(frozen=True)
class Projection:
    """One pass of the whole model. In decode, that is a token for each user."""

    layers: int
    floor_ns: float | None  # of the ops that have one,
    floored_percent: float | None  # which take this share of the kernel time
    kernel_ns: float | None  # None for a plan, as are the other times
    device_ns: float | None  # with the gaps; unknown if those are compilation
    end_to_end_ns: float | None
    tokens_per_second_per_user: float | None  # at `device_ns`


@dataclass(frozen=True, eq=False)
class Layers:
    """All is public but `sample`."""

    passes: int
    layers: int
    ops_per_layer: int | None  # of the commonest kind after the first layer
    head_ops: int
    tail_ops: int
    kinds: list[Kind]
    projection: Projection
    warnings: tuple[str, ...]
    figures: pl.DataFrame = field(repr=False)  # `group`, `key`, `id`, `floor_ns` and `FIGURES`
    totals: pl.DataFrame = field(repr=False)  # of one layer of each group
    sample: Sample = field(repr=False)


def layers(
    trace: Trace,
    *,
    num_layers: int | None = None,
    model_layers: int | Sequence[int] | None = None,
    end_to_end_ms: float | None = None,
    like: str | None = None,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
    active_experts: int | None = None,
    context_length: int | None = None,
) -> Layers:
    """What `tenspeed layers` shows; the arguments are its flags."""
    counts = [model_layers] if isinstance(model_layers, int) else list(model_layers or [])
    if end_to_end_ms is not None and not 0 < end_to_end_ms < 1e12:
        raise TenspeedError(f"{end_to_end_ms} is no time. Give --end-to-end-ms in milliseconds.")
    if end_to_end_ms is not None and not trace.measured:
        raise TenspeedError(
            f"{trace.sources[0]}: it is a plan, which has no times. Drop --end-to-end-ms."
        )
    method = Method(like, start_signpost, end_signpost)
    sample = sample_of(trace, method, layered=(num_layers or 0) > 1 or bool(counts))
    sample = with_num_layers(sample, num_layers)
    stack = sample.stack
    parts = sections_of(stack, len(sample.ops))
    at_mean = sample.ops.with_columns(kernel_ns=pl.Series(sample.times_ns, dtype=pl.Float64))
    rated = Costs(trace, Hints(active_experts, context_length)).with_rates(at_mean)
    floors = rated.select(UNBEATEN_FLOOR).to_series()
    keys = keyed(sample.ops, parts)
    table = figures(sample.calls, keys)
    table = table.select(
        "group", "key", sample.ops["id"].gather(table["at"]), floors.gather(table["at"]), *FIGURES
    )
    kinds = _kinds(sample, counts)
    per_op = sample.calls.group_by("at").agg(col(KERNEL, GAP).mean()).sort("at")
    per_op = per_op.with_columns(floors, keys["part"], keys["group"], sample.ops["signature"])
    untimed = per_op[KERNEL].null_count()
    if trace.measured:
        per_op = _filled(per_op.with_columns(keys["key"]))
    filled = untimed - per_op[KERNEL].null_count()
    projection = _project(sample, per_op, _weights(stack, parts, kinds), end_to_end_ms)
    usual = Counter(stack.kinds[1:]).most_common(1)
    return Layers(
        passes=sample.passes,
        layers=len(stack),
        ops_per_layer=kinds[usual[0][0]].ops if stack else None,
        head_ops=stack.edges[0] if stack else 0,
        tail_ops=len(sample.ops) - stack.edges[-1] if stack else 0,
        kinds=kinds,
        projection=projection,
        warnings=(
            *sample.warnings,
            *about_beaten(rated),
            *_notes(sample, projection, bool(counts), filled),
        ),
        figures=table,
        totals=_totals(per_op),
        sample=sample,
    )


def _filled(per_op: pl.DataFrame) -> pl.DataFrame:
    """An untimed op takes the mean of its other calls: in its group's other layers, or failing that
    anywhere. If there are none, its floor is left out as its time is."""

    def or_mean(metric: str) -> pl.Expr:
        mean = col(metric).mean()
        return pl.coalesce(metric, mean.over("group", "key"), mean.over("signature"))

    untimed = col(KERNEL).is_null()
    # A lost row takes the next op's gap with it. No gap comes before the first op.
    lost = untimed | untimed.shift(fill_value=False)
    return per_op.with_columns(
        or_mean(KERNEL), pl.when(lost & (col("at") > 0)).then(or_mean(GAP)).otherwise(GAP)
    ).with_columns(floor_ns=pl.when(~untimed).then("floor_ns"))


def _kinds(sample: Sample, counts: list[int]) -> list[Kind]:
    """Given one count, several kinds keep their shares, and a lone first layer stays one."""
    stack = sample.stack
    members: dict[int, list[int]] = {}
    for number, kind in enumerate(stack.kinds, 1):
        members.setdefault(kind, []).append(number)
    sizes = [stack.edges[ns[0]] - stack.edges[ns[0] - 1] for ns in members.values()]
    whole: list[float] = [*counts] or [len(numbers) for numbers in members.values()]
    if counts and not stack:
        raise TenspeedError(
            f"{sample.source}: no layers repeat in it, so none can be told from the head and "
            "tail. Profile two layers or more, or drop --model-layers."
        )
    if len(counts) == 1 and len(members) > 1:
        lone = 1 if members[0] == [1] else 0
        share = (counts[0] - lone) / (len(stack) - lone)
        whole = [1 if numbers == [1] else share * len(numbers) for numbers in members.values()]
    if len(whole) != len(members) or min(whole[:1], default=1) < 1 or min(whole, default=0) < 0:
        kinds = ", ".join(
            f"{len(ns)} of {n} ops" for ns, n in zip(members.values(), sizes, strict=True)
        )
        raise TenspeedError(
            f"{sample.source}: it has {count(len(members), 'kind')} of layer ({kinds}). Give "
            "--model-layers a total, or a count for each kind, and at least 1 for the first."
        )
    return [Kind(*kind) for kind in zip(members.values(), sizes, whole, strict=True)]


def _weights(stack: Stack, parts: list[Section], kinds: list[Kind]) -> list[float]:
    """How many times each part runs in the whole model. Only one layer is the first."""
    by_start = {}
    for kind in kinds:
        later = [number for number in kind.layers if number > 1]
        first = len(kind.layers) - len(later)
        for number in later:
            by_start[stack.edges[number - 1]] = (kind.model_layers - first) / len(later)
        if not later:
            by_start[stack.edges[0]] = kind.model_layers
    return [by_start.get(part.start, 1.0) for part in parts]


def _project(
    sample: Sample, per_op: pl.DataFrame, weights: list[float], end_to_end_ms: float | None
) -> Projection:
    weight = pl.Series(weights, dtype=pl.Float64).gather(per_op["part"])
    floored = pl.when(col("floor_ns").is_not_null()).then(KERNEL).alias("floored")
    kernel, gaps, floor, floored_ns = (
        per_op.select(KERNEL, GAP, "floor_ns", floored).select((pl.all() * weight).sum()).row(0)
    )
    layer_starts = set(sample.stack.edges[:-1])
    firsts = per_op.filter(col("part").is_first_distinct(), col("at").is_in(layer_starts))["part"]
    filtered = sample.ops["follows_hole"][1:].any()
    known = sample.kind != "cold" and not filtered and (per_op[GAP].count() > 0 or len(per_op) == 1)
    device = kernel + gaps if known else None
    layers = round(sum(weights[part] for part in firsts))
    if sample.planned:
        return Projection(layers, floor or None, None, None, None, None, None)
    return Projection(
        layers=layers,
        floor_ns=floor or None,
        floored_percent=100 * floored_ns / kernel if kernel else 0,
        kernel_ns=kernel,
        device_ns=device,
        end_to_end_ns=None if end_to_end_ms is None else end_to_end_ms * 1e6,
        tokens_per_second_per_user=1e9 / device if device else None,
    )


def _totals(per_op: pl.DataFrame) -> pl.DataFrame:
    times = col("part").n_unique()
    return per_op.group_by("group", maintain_order=True).agg(
        layers=times,
        ops=pl.len() // times,
        kernel_ns=known_sum(KERNEL) / times,
        gap_ns=known_sum(GAP) / times,
        floor_ns=known_sum("floor_ns") / times,
    )


def _notes(sample: Sample, whole: Projection, counted: bool, filled: int) -> list[str]:
    notes = []
    if filled:
        notes.append(
            f"The groups' totals and the projection count {count(filled, 'untimed op')}, each "
            "at the mean of its other calls."
        )
    if sample.kind == "cold":
        notes.append(
            "The gaps are compilation, so device time is unknown. Profile a warm pass too."
        )
    if whole.end_to_end_ns is not None:
        if not counted and sample.stack:
            notes.append(
                f"The end-to-end time is set beside {count(whole.layers, 'layer')}, as profiled. "
                "If it is the whole model's, give --model-layers."
            )
        elif whole.end_to_end_ns < (whole.kernel_ns or 0):
            notes.append(
                f"The end-to-end time is less than the kernels' {duration(whole.kernel_ns)}. Check "
                "that it is of one pass, in milliseconds, and the count of layers."
            )
    return notes
