"""`report`'s filters and groups, for the two sides of a diff.

Ops are paired first, and a pair is kept if either side passes. So `attr:in0_block_w=1` keeps an op
whose block has since grown, with its new time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl
from polars import col

from tenspeed.compare.sample import Sample
from tenspeed.cost.rates import Costs
from tenspeed.cost.work import Hints
from tenspeed.errors import TenspeedError
from tenspeed.explain.filters import matching, parse_filters
from tenspeed.explain.keys import ATTR, column_of, no_such_key, with_keys
from tenspeed.trace.model import Trace
from tenspeed.trace.scope import Choice

_KEY = "key "  # before a key's column, which may have the name of one of diff's own


@dataclass(frozen=True)
class Selection:
    filters: tuple[str, ...] = ()
    finding: int | None = None  # of the side before
    group_by: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.words or self.group_by)

    @property
    def words(self) -> tuple[str, ...]:
        """What it keeps."""
        return self.filters if self.finding is None else (f"finding {self.finding}", *self.filters)

    @property
    def columns(self) -> list[str]:
        return [*dict.fromkeys(map(column_of, self.group_by))]

    @property
    def keys(self) -> list[str]:
        return [*self.group_by, *(one.key for one in parse_filters(self.filters))]

    def applied(self, sample: Sample, trace: Trace, choice: Choice, *, is_before: bool) -> Sample:
        """With `keyed`: each op's `id`, whether it is `kept`, and its keys."""
        from tenspeed.explain.report import report, with_fields  # slow, and most diffs need neither

        if "chip" in map(column_of, self.keys) and trace.devices > 1:
            raise TenspeedError("diff compares whole ops, not chips. Give `report` the key chip.")
        trace = choice.part_of(trace)
        ops = trace.ops.filter(col("kind") == "device")
        if trace.measured:  # a plan's diff may also take the ops around its pass
            ops = ops.filter(col("id").is_in(sample.ops["id"].implode()))
        ops = with_keys(with_fields(ops, Costs(trace, Hints())), trace, self.keys, required=False)
        kept = matching(ops, parse_filters(self.filters))
        if self.finding is not None:
            found = is_before and report(trace, **vars(choice), finding=self.finding).finding
            kept &= col("id").is_in(found.op_ids if found else [])
        return replace(sample, keyed=ops.with_columns(kept=kept))

    def kept_ids(self, *sides: Sample) -> tuple[set[int], set[int]] | None:
        """Of each side; None if it keeps every op. Raises for a setting that neither has."""
        tables = [side.keyed for side in sides if side.keyed is not None]
        for key in self.keys:
            name = column_of(key)
            if name.startswith(ATTR) and not any(table[name].count() for table in tables):
                raise no_such_key(key, tables[-1], sides[-1].descriptions, sides[-1].source)
        if not self.words:
            return None
        before, after = ({*table.filter("kept")["id"]} for table in tables)
        if not (before or after):
            raise TenspeedError(
                f"{sides[0].source} and {sides[1].source}: no op in scope matches "
                f"{' and '.join(self.words)}. Try --group-by."
            )
        return before, after

    def about_one_repeat(self, before: str, after: str) -> list[str]:
        """Warnings for a diff whose times are the means of all layers, with the first's keys."""
        if any(column_of(one.key) == "layer" for one in parse_filters(self.filters)):
            raise TenspeedError(
                f"{before} and {after}: they have different numbers of layers, so their mean "
                "layers are compared, and no filter can choose one. Drop the filter on layer."
            )
        if {"layer", "region"}.isdisjoint(map(column_of, self.keys)):
            return []
        return ["Each time is the mean of all layers, though it has one layer's name and region."]

    def groups(self, rows: pl.DataFrame, before: Sample, after: Sample, unit: str) -> pl.DataFrame:
        """Sums of `rows`, which have `old_id`, `id`, `old_ns`, `ns` and `significant`.

        Each side counts under its own key, so a changed setting moves time between groups. But an
        op keeps to its new source line, since lines shift with any edit above them.
        """
        if not self.group_by:
            return pl.DataFrame()
        names = {name: _KEY + name for name in self.columns}
        for prefix, side in (("old_", before), ("", after)):
            assert side.keyed is not None
            keys = side.keyed.select("id", **{key: name for name, key in names.items()})
            keys = keys.cast({pl.Categorical: pl.String}).select(pl.all().name.prefix(prefix))
            rows = rows.join(keys, on=f"{prefix}id", how="left", maintain_order="left")
        if source := names.get("source"):
            rows = rows.with_columns(pl.coalesce(source, f"old_{source}").alias(f"old_{source}"))
        old = rows.drop_nulls("old_id").select(
            "significant", *(col(f"old_{k}").alias(k) for k in names.values()), before="old_ns"
        )
        new = rows.drop_nulls("id").select("significant", *names.values(), after="ns")
        delta = col("after").fill_null(0) - col("before").fill_null(0)
        sums = {"before": col("before"), "after": col("after"), "delta": delta}
        sums["changed"] = delta.filter("significant")
        return (
            pl.concat([old, new], how="diagonal_relaxed")
            .group_by(names.values(), maintain_order=True)
            .agg(value.sum().alias(f"{name}_{unit}") for name, value in sums.items())
            .sort(-col(f"delta_{unit}").abs(), -col(f"after_{unit}"), maintain_order=True)
            .rename({key: name for name, key in names.items()})
        )


def as_tuple(texts: str | Sequence[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)
