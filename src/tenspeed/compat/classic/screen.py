"""The table, advice and summary in the terminal."""

from collections.abc import Sequence

import click
import polars as pl
from polars import col

from tenspeed.compat.classic.advice import fidelity_excess
from tenspeed.compat.classic.options import Options
from tenspeed.compat.classic.table import TIP_SEPARATOR
from tenspeed.cost.rates import time_weighted
from tenspeed.output.terminal import heading, paragraph, safe
from tenspeed.trace.model import Trace
from tenspeed.units import count, duration, numbered

_LONG_GAP_NS = 6_500
_TRACED_GAP_NS = 6_000  # what tt-perf-report expects to be left of a gap after tracing
_FORMATS = {
    "ID": "{}",
    "Total %": "{:.1f} %",
    "Bound": "{}",
    "OP Code": "{}",
    "Device": "{}",
    "Device Time": "{:,.0f} μs",
    "Op-to-Op Gap": "{:,.0f} μs",
    "Cores": "{}",
    "DRAM": "{:,.0f} GB/s",
    "DRAM %": "{:.1f} %",
    "FLOPs": "{:.1f} TFLOPs",
    "FLOPs %": "{:.1f} %",
    "Math Fidelity": "{}",
}
_TEXT = {"Bound", "OP Code", "Math Fidelity", "Op Code", "Op Category"}
_BOUND_COLORS = {"DRAM": "green", "FLOP": "green", "BOTH": "green", "SLOW": "yellow", "HOST": "red"}
_GREY = "bright_black"


def op_lines(ops: pl.DataFrame, trace: Trace, options: Options) -> list[str]:
    if ops.is_empty():
        return []
    formats = dict(_FORMATS)
    if ops["Sub Device ID"].count() or ops["Available Cores"].drop_nulls().n_unique() > 1:
        formats |= {"Sub Device ID": "{}", "Available Cores": "{}"}
    cells = {
        title: ["" if value is None else form.format(value) for value in ops[title].to_list()]
        for title, form in formats.items()
    }
    kinds = ops["kind"].to_list()
    footer = {
        "Total %": "100.0 %",
        "OP Code": f"{kinds.count('device')} device ops, {kinds.count('host')} host ops, "
        f"{kinds.count('signpost')} signposts",
        "Device Time": f"{ops['Device Time'].sum():,.0f} μs",
        "Op-to-Op Gap": f"{ops['gap_ns'].sum() / 1000:,.0f} μs",
    }
    for title, column in cells.items():
        column.append(footer.get(title, ""))
    title, rule, *rows, total = _grid(cells, _colors(ops, trace, options.min_percentage))
    lines = ["", heading("Performance Report"), "", title, rule, *rows, rule, total]
    if ops["gap_ns"].sum() != ops["chip_gap_ns"].sum():
        lines.append("Shares and the total of gaps leave out a chip's wait for the other chips.")
    lines += overall_dram(ops)
    return lines if options.no_advice else lines + _advice(ops, rows)


def overall_dram(ops: pl.DataFrame) -> list[str]:
    if ops.is_empty() or not ops["DRAM %"].count():
        return []
    share, rate = ops.select(time_weighted("DRAM %"), time_weighted("DRAM")).row(0)
    return [f"Overall DRAM use of the modelled ops: {share:.1f}% ({rate:,.0f} GB/s)"]


def summary_lines(summary: pl.DataFrame) -> list[str]:
    cells = {}
    for column in summary:
        title, _, unit = column.name.removesuffix("]").partition(" [")
        form = f"{{:,.2f}} {unit}" if unit else "{}"
        cells[title] = ["" if value is None else form.format(value) for value in column]
    return ["", heading("Stacked report"), "", *_grid(cells, {})]


def _grid(cells: dict[str, list[str]], colors: dict[str, Sequence[str | None]]) -> list[str]:
    """Titles, a rule and the rows, as wide as they need to be."""
    columns = []
    for title, texts in cells.items():
        width = max(map(len, [title, *texts]))
        fit = str.ljust if title in _TEXT else str.rjust
        padded = [fit(safe(text), width) for text in [title, *texts]]
        for n, color in enumerate(colors.get(title, ()), 1):
            if color and texts[n - 1]:
                padded[n] = click.style(padded[n], fg=color)
        columns.append(padded)
    title, *rows = ("  ".join(row) for row in zip(*columns, strict=True))
    return [title.rstrip(), "-" * len(title), *(row.rstrip() for row in rows)]


def _colors(ops: pl.DataFrame, trace: Trace, least: float) -> dict[str, Sequence[str | None]]:
    def where(*cases: tuple[pl.Expr, str]) -> list[pl.Expr]:
        return [pl.when(test).then(pl.lit(color)) for test, color in cases]

    cores, available = col("Cores"), col("Available Cores")
    matmuls = ops.filter(col("Bound Analysis") == "full")["desc"].unique()
    excess = {n: found[0] for n in matmuls if (found := fidelity_excess(trace.descriptions[n]))}
    steps = col("desc").replace_strict(excess, default=None, return_dtype=pl.Int64)
    bound = where(*((col("Bound") == name, color) for name, color in _BOUND_COLORS.items()))
    rules = dict.fromkeys(("Bound", "DRAM", "DRAM %", "FLOPs", "FLOPs %"), bound) | {
        "Op-to-Op Gap": where((col("chip_gap_ns") > _LONG_GAP_NS, "red")),
        "Cores": where(
            ((cores == available) | col("dram_cores").is_not_null(), "green"),
            ((cores < 10) & (2 * cores < available), "red"),
        ),
        "Math Fidelity": where((steps > 0, "red"), (steps < 0, "cyan"), (steps == 0, "green")),
    }
    grey = where((col("Total %") < least, _GREY))
    colors = ops.select(pl.coalesce(grey + rules.get(title, [])).alias(title) for title in _FORMATS)
    return {column.name: column.to_list() for column in colors}


def _advice(ops: pl.DataFrame, rows: list[str]) -> list[str]:
    ops = ops.with_row_index("row")
    lines = []
    if len(host := ops.filter(kind="host")):
        lines += ["", heading("Host ops"), *(rows[n] for n in host["row"])]
        lines.append(f"These took {duration(host['host_ns'].sum())}. Move them to the device.")

    # Tracing removes the host's dispatch: not a replay's gaps, compilation or a host op's time.
    gaps = ops.filter(
        col("gap_ns") > _LONG_GAP_NS,
        col("replay").is_null(),
        col("compile_ns").is_null(),
        (col("kind").shift() != "host").fill_null(True),
    )
    if len(gaps):
        saved = (col("gap_ns") - _TRACED_GAP_NS).sum()
        merged = ops["position"].is_unique().all()
        saving = gaps.select(saved if merged else saved.over("chip").max()).item()
        lines += ["", heading("High Op-to-Op Gap"), *(rows[n] for n in gaps["row"])]
        lines.append(
            f"The chip waited for the host here. Tracing could save {saving / 1000:,.0f} μs."
        )
    if len(cold := ops.drop_nulls("compile_ns")):
        lines += ["", heading("Compilation")]
        lines += paragraph(
            f"{count(len(cold), 'gap')} ({numbered('ID', cold['ID'])}) come before an op's first "
            "call, when it compiles. Profile a second, warm run.",
            hang="",
        )

    if len(matmuls := ops.filter(col("Bound Analysis") == "full")):
        lines += ["", heading("Matmul Optimization")]
        for n, advice, bound in matmuls.select("row", "Advice", "Bound").iter_rows():
            verdict = "Optimized" if bound else "No verdict: its rates are unknown"
            lines += [
                rows[n],
                *(f"- {safe(tip)}" for tip in (advice or verdict).split(TIP_SEPARATOR)),
            ]
    return ["", heading("Advice"), *lines] if lines else []
