"""The table of ops: tenspeed's columns, with tt-perf-report's beside them."""

import polars as pl
from polars import col

from tenspeed.compat.classic.advice import LOW_FLOPS_PERCENT, tips
from tenspeed.compat.classic.labels import labels
from tenspeed.compat.classic.options import Options
from tenspeed.cost.rates import Costs
from tenspeed.cost.work import Hints
from tenspeed.trace.model import Trace
from tenspeed.trace.scope import Scope

TIP_SEPARATOR = " • "
_CSV_COLUMNS = (
    *("ID", "Total %", "Bound", "OP Code", "Device", "Device Time", "Op-to-Op Gap", "Cores"),
    *("DRAM", "DRAM %", "FLOPs", "FLOPs %", "Math Fidelity", "Output Datatype"),
    *("Input 0 Datatype", "Input 1 Datatype", "DRAM Sharded", "Input 0 Memory"),
    *("Inner Dim Block Size", "Output Subblock H", "Output Subblock W", "Global Call Count"),
    *("Sub Device ID", "Available Cores", "Op Category", "Bound Analysis"),
)


def op_table(trace: Trace, scope: Scope, options: Options) -> pl.DataFrame:
    costs = Costs(trace, Hints(options.active_experts))
    ops = costs.with_rates(_selected(trace, scope, options), even_if_beaten=True)
    if ops.is_empty():
        return ops
    per_description = pl.DataFrame(
        [
            labels(trace.descriptions[n], costs.work(n), options.active_experts)
            for n in ops["desc"].unique().sort()
        ],
        infer_schema_length=None,
    )
    ops = ops.hstack(per_description[ops["desc"].rank("dense") - 1])

    # "Bound Analysis" tells this table's readers which rates to expect, so others are not shown.
    matmul = col("Bound Analysis") == "full"
    multiplies = col("Bound Analysis") != "none"
    moves_data = matmul & (col("dram_bytes") > 0)
    time = pl.when("collective").then("chip_mean_ns").otherwise("kernel_ns")
    spent = time + col("gap_ns").fill_null(0)
    ops = ops.with_columns(
        col("id").alias("ID"),
        (100 * spent / spent.sum()).fill_nan(None).alias("Total %"),
        pl.when(col("kind") == "host")
        .then(pl.lit("HOST"))
        .when(matmul)
        .then("bound")
        .alias("Bound"),
        col("chip").alias("Device"),
        (time / 1000).alias("Device Time"),
        (col("chip_gap_ns") / 1000).alias("Op-to-Op Gap"),
        pl.coalesce("dram_cores", "cores").alias("Cores"),
        pl.when(moves_data).then("dram_gbps").alias("DRAM"),
        pl.when(moves_data).then("dram_percent").alias("DRAM %"),
        pl.when(multiplies).then("tflops").alias("FLOPs"),
        pl.when(multiplies).then("flops_percent").alias("FLOPs %"),
        col("call_count").alias("Global Call Count"),
        col("sub_device").cast(pl.String).str.strip_suffix(".0").alias("Sub Device ID"),
        col("available_cores").alias("Available Cores"),
        pl.when(col("kind") != "signpost").then("category").alias("Op Category"),
        col("name").alias("Raw OP Code"),
    )
    return _with_advice(ops, costs)


def csv_table(ops: pl.DataFrame, options: Options) -> pl.DataFrame:
    columns = [*_CSV_COLUMNS]
    if not options.no_advice:
        columns.append("Advice")
    if options.raw_op_codes:
        columns.append("Raw OP Code")
    if ops.is_empty():
        return pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
    return ops.select(columns)


def _selected(trace: Trace, scope: Scope, options: Options) -> pl.DataFrame:
    ops = trace.ops
    if options.no_merge_devices:
        ops = trace.rows.with_columns(
            chip_mean_ns="kernel_ns",
            chip_gap_ns="gap_ns",
            compile_ns=ops["compile_ns"].gather(trace.rows["position"]),
        )
    # tt-perf-report shows the file's 0.
    ops = ops.with_columns(
        pl.when("gap_from_cycles").then(0).otherwise(gap).alias(gap)
        for gap in ("gap_ns", "chip_gap_ns")
    )
    low, high = options.id_range or (None, None)
    kinds = ["device"] if options.no_host_ops else ["device", "host"]
    if options.ignore_signposts or options.print_signposts:
        kinds.append("signpost")
    ops = ops.filter(
        col("position").is_between(scope.start, scope.stop, closed="left"),
        col("id").is_between(low or 0, 2**62 if high is None else high),
        col("kind").is_in(kinds),
    )
    # The gap before the first op, or before each chip's first, belongs to what came before.
    lane = col("chip") if options.no_merge_devices else col("kind")
    gaps = col("gap_ns", "chip_gap_ns", "compile_ns")
    return ops.with_columns(pl.when(~lane.is_first_distinct()).then(gaps).name.keep())


def _with_advice(ops: pl.DataFrame, costs: Costs) -> pl.DataFrame:
    case = pl.struct(
        "desc",
        "Bound",
        col("Cores", "Available Cores").fill_null(0),
        (col("FLOPs %") < LOW_FLOPS_PERCENT).fill_null(False),
    )
    ops = ops.with_columns(case=case.hash())
    cases = ops.filter(col("Bound Analysis") == "full").unique("case").select("case", case)
    advice = {
        key: TIP_SEPARATOR.join(tips(costs.trace.descriptions[desc], costs.work(desc), *facts))
        for key, desc, *facts in cases.unnest("desc").iter_rows()
    }
    return ops.with_columns(
        Advice=col("case").replace_strict(advice, default=None, return_dtype=pl.String)
    )
