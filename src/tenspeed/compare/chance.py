"""Which differences in a diff are statistically significant, and confidence intervals for sums.

The noise of each op is estimated as in `noise.py`, from both sides. A difference is significant if
it exceeds the critical value times its standard error, and is large enough to matter.

For example, an op goes from 10 to 11 µs, with an sd of 1% and one run a side. The standard error
of the difference is 0.1 * sqrt(2) = 0.14 µs. With a critical value of 4 the limit is 0.57 µs, so
the op is slower. See docs/reference/diff.md.
"""

import math
from statistics import fmean

import numpy as np
import polars as pl
from polars import col

from tenspeed.compare import by_layer, noise
from tenspeed.compare.pairs import RunSet
from tenspeed.formats.targets import KERNEL

_TAIL_PROBABILITY = 0.005  # on each side, for a 99% confidence interval
_LARGE_DOF = 1000  # degrees of freedom at which Student's t is as good as normal
_RUN_DRIFT_SD = 0.002  # share of a run's total that all its ops move together; real runs had 0.17%
_DEFAULT_CALL_SD = 0.02  # share of a call's time, when noise is unknown; real runs had 1.6%
_MIN_SHARE_OF_TOTAL = 1e-5  # a smaller change explains nothing
_MAX_VARIANCE_RATIO = 16  # between two estimates for one op; more is a change in it, and not noise
_SOURCES = _BEFORE, _AFTER, _DIFFERENCES = range(3)  # of evidence about an op's noise


def with_significance(rows: pl.DataFrame, old: RunSet, new: RunSet) -> pl.DataFrame:
    """The paired `rows` with each `delta`'s standard `error_ns`, and whether it is `significant`.

    The added column `pair` is equal for the same op in every layer. If a row stands for many
    layers and only some of them changed, `only_in` has their titles.
    """
    rows = rows.with_row_index("row").with_columns(pair=pl.struct("old_unit", "unit").rank("dense"))
    cells = by_layer.cells(rows, old, new)
    sds, critical_value = _relative_sds(rows, old, new, tests=2 * max(len(rows), len(cells)))
    rows, cells = (
        table.join(sds, on="pair", how="left", maintain_order="left") for table in (rows, cells)
    )
    scale_ns = (
        col("old_ns").fill_null(0) ** 2 / old.runs + col("ns").fill_null(0) ** 2 / new.runs
    ).sqrt()
    rows = rows.with_columns(error_ns=col("run_sd").fill_null(_DEFAULT_CALL_SD) * scale_ns)

    cells = _tested(cells, critical_value, float(rows["old_ns"].sum()))
    if old.one_repeat:
        cells = cells.group_by("row").agg(
            # The row's figure is its mean, so that must have moved the same way.
            changed=col("delta").filter("changed").sum() * col("delta").sum() > 0,
            only_in=pl.when(~col("changed").all()).then(col("title").filter("changed").implode()),
        )
    else:
        cells = cells.select("row", "changed", only_in=pl.lit(None, pl.List(pl.String)))
    added_or_removed = col("slot").is_null() | col("old_slot").is_null()
    return rows.join(cells, on="row", how="left", maintain_order="left").with_columns(
        significant=added_or_removed | col("changed").fill_null(False)
    )


def _tested(cells: pl.DataFrame, critical_value: float, total_ns: float) -> pl.DataFrame:
    """Adds whether each op `changed` in each layer: in most layers, alone, or with its layer."""
    # Under the null hypothesis both sides take the same time. The shorter stands for it, so that a
    # slowdown does not raise its own limit.
    null_scale_ns = (
        pl.min_horizontal("old_ns", "ns") * (1 / col("old_runs") + 1 / col("runs")).sqrt()
    )

    def by_chance_ns(sd: str) -> pl.Expr:
        estimated = critical_value * col(sd) * null_scale_ns
        capped = pl.min_horizontal(estimated, noise.DEFAULT_MARGIN[KERNEL] * col("old_ns"))
        return pl.when("from_repeats").then(estimated).otherwise(capped)

    smallest_that_matters = pl.max_horizontal(
        noise.MIN_MARGIN[KERNEL] * col("old_ns"),
        noise.MIN_MARGIN_NS,
        _MIN_SHARE_OF_TOTAL * total_ns,
    )
    cells = cells.with_columns(
        delta=col("ns") - col("old_ns"),
        least_ns=smallest_that_matters,
        call_limit_ns=pl.max_horizontal(by_chance_ns("call_sd"), smallest_that_matters),
        run_limit_ns=pl.max_horizontal(by_chance_ns("run_sd"), smallest_that_matters),
        with_layer=by_layer.moved_with_layer(cells, by_chance_ns("call_sd")),
    ).with_columns(usual=col("delta").median().over("pair"))
    size, usual = col("delta").abs(), col("usual").abs()
    in_most_layers = usual > col("run_limit_ns").mean().over("pair")
    # Of deltas of 20, 20, 20 and 0 µs, the last is not part of the change.
    layers_differ = col("with_layer").is_not_null() | (usual - size > col("call_limit_ns"))
    spared = layers_differ & (size < usual / 2)
    alone = size > col("call_limit_ns")
    with_layer = col("with_layer").fill_null(0).ne(0) & (size > col("least_ns"))
    return cells.with_columns(changed=(in_most_layers & ~spared) | alone | with_layer)


def interval(
    rows: pl.DataFrame, whole: tuple[RunSet, RunSet] | None = None, *, is_part: bool = False
) -> tuple[float, float]:
    """The confidence interval of the rows' summed `delta`.

    An op may err the same way in every layer, so its errors add up. Different ops are independent,
    so theirs add as squares: errors of 1 + 2 in one op and of 4 in another make 5. If the rows are
    the `whole` of two sides, the drift that all ops of a run share is added. If they are what a
    filter left of it (`is_part`), they take their share of that.
    """
    by_op = rows.group_by("pair", maintain_order=True).agg(col("error_ns").sum())
    variance = float(by_op["error_ns"].pow(2).sum())
    if whole:
        drift_ns = _RUN_DRIFT_SD * float(rows["old_ns"].sum())
        variance += drift_ns**2 * sum(1 / side.runs for side in whole)
    half_width = noise.t_quantile(_TAIL_PROBABILITY, _LARGE_DOF) * math.sqrt(variance)
    if whole:
        share = float(rows["old_ns"].sum()) / fmean(whole[0].totals_ns) if is_part else 1
        half_width = max(half_width, share * _half_width_from_totals(*whole))
    delta = float(rows["delta"].sum())
    return delta - half_width, delta + half_width


def _relative_sds(
    rows: pl.DataFrame, old: RunSet, new: RunSet, tests: int
) -> tuple[pl.DataFrame, float]:
    """Each pair's `call_sd` and `run_sd` as shares of its time, and the critical value."""
    calls = _without_changed_layers(by_layer.levelled(_evidence(rows, old, new)))
    residuals = noise.with_residuals(calls)
    fitted = noise.learn(residuals)
    if not fitted:
        return _relative_sds_without_repeats(rows, tests)
    units = noise.summary(residuals)
    mean = units["mean"].to_numpy()
    units = units.with_columns(
        call_sd=fitted.sd_ns(mean, units["squares"].to_numpy(), units["dof"].to_numpy()) / mean,
        run_sd=noise.standard_errors_ns(fitted, units) / mean,
    )
    sds = (
        units.join(calls.select("unit", "pair").unique(), on="unit")
        .group_by("pair")
        .agg(col("call_sd").min(), col("run_sd").mean(), from_repeats=True)
    )
    return sds, fitted.critical_value(tests)


def _relative_sds_without_repeats(rows: pl.DataFrame, tests: int) -> tuple[pl.DataFrame, float]:
    """Most ops with the same name and cores on both sides are unchanged, so each is taken for two
    calls of one op, once the median ratio between the sides is divided out."""
    complete = rows.filter(~col("old_partial"), ~col("partial"))
    same = complete.filter(
        col("old_name") == col("name"), col("old_cores").eq_missing(col("cores"))
    )
    ratio = (col("ns") / col("old_ns")).median()
    twice = same.select(unit="slot", value=pl.concat_list(col("old_ns") * ratio, "ns"))
    fitted = noise.learn(twice.explode("value", empty_as_null=False).with_columns(run=0, place=0))
    times = rows.group_by("pair").agg(pl.coalesce("old_ns", "ns").mean())
    mean, zeros = times["old_ns"].to_numpy(), np.zeros(len(times))
    sd = np.full(len(times), _DEFAULT_CALL_SD)
    critical_value = 1 / _DEFAULT_CALL_SD  # a limit of over 100%, so the default margin decides
    if fitted:
        # No more than the default, since many of those ops may really have changed.
        sd = np.minimum(sd, fitted.sd_ns(mean, zeros, zeros) / mean)
        critical_value = fitted.critical_value(tests)
    sds = times.select("pair").with_columns(call_sd=sd, run_sd=sd, from_repeats=False)
    return sds, critical_value


def _evidence(rows: pl.DataFrame, old: RunSet, new: RunSet) -> pl.DataFrame:
    """Calls to learn noise from, with a unit for each pair and `source`.

    The sources are each side's calls and, if each side has a single pass, the paired differences.
    Layers of 10, 20, 30 µs before and 11, 21, 31 µs after look noisy on either side alone, but
    their differences of 1, 1, 1 show that they are not.
    """
    sources = [
        side.calls.join(rows.select("pair", slot=slot), on="slot").select(
            "pair", "run", "title", "value", place="slot", source=source
        )
        for source, side, slot in ((_BEFORE, old, "old_slot"), (_AFTER, new, "slot"))
    ]
    if all(len(side.calls) == len(side.slots) for side in (old, new)):
        # A difference has twice the variance of a call.
        residual = (col("delta") - col("delta").mean().over("pair")) / math.sqrt(2)
        level = pl.min_horizontal(col("old_ns").mean().over("pair"), col("ns").mean().over("pair"))
        both = rows.filter(~col("old_partial"), ~col("partial"))
        sources.append(
            both.select(
                "pair",
                pl.lit(0).alias("run"),
                "title",
                value=level + residual,
                place="slot",
                source=_DIFFERENCES,
            )
        )
    unit = col("pair") * len(_SOURCES) + col("source")
    return pl.concat(sources).drop_nulls().with_columns(unit=unit)


def _without_changed_layers(calls: pl.DataFrame) -> pl.DataFrame:
    """Drops a unit that varies far more than both its op's quietest source and the typical op.

    Layers of 10, 10, 10 µs before and 10, 20, 10 µs after are a change in one layer. Learnt as
    noise, it would hide itself.
    """
    relative_variance = (col("squares") / col("dof") / col("mean") ** 2).fill_nan(None)
    units = noise.summary(calls).select("unit", variance=relative_variance)
    units = units.join(calls.select("unit", "pair", "source").unique(), on="unit")
    typical = col("variance").median().over("source").min()
    expected = pl.max_horizontal(col("variance").min().over("pair"), typical)
    changed = units.filter(col("variance") > _MAX_VARIANCE_RATIO * expected)
    return calls.join(changed, on="unit", how="anti")


def _half_width_from_totals(*sides: RunSet) -> float:
    """Of a two-sample t interval, with pooled variance, on the runs' total times.

    It is only a safeguard beside the interval from the ops' noise. With three or four runs in all,
    the exact t is 64 or 10, which would hide real slowdowns; `t_quantile` gives about 7.
    """
    squares, runs = 0.0, []
    for side in sides:
        totals = np.array(side.totals_ns)
        squares += float(totals.var()) * len(totals) if len(totals) else 0
        runs.append(max(1, len(totals)))
    dof = sum(runs) - len(sides)
    if dof < 1:
        return 0
    variance = squares / dof * sum(1 / n for n in runs)
    return noise.t_quantile(_TAIL_PROBABILITY, dof) * math.sqrt(variance)
