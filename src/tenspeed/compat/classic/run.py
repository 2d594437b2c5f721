"""From options to the terminal and the files."""

import os
from pathlib import Path

from tenspeed import files
from tenspeed.compat.classic import screen
from tenspeed.compat.classic.options import Options
from tenspeed.compat.classic.summary import summarise
from tenspeed.compat.classic.table import csv_table, op_table
from tenspeed.errors import TenspeedError
from tenspeed.hardware import Changes
from tenspeed.output import terminal
from tenspeed.output.encode import csv_bytes
from tenspeed.trace import doubts
from tenspeed.trace import scope as scopes
from tenspeed.trace.load import load


def run(options: Options, boards: Changes | None = None) -> None:
    trace = load(*options.csv_files, arch=options.arch, boards=boards)
    if not trace.measured:
        raise TenspeedError(
            f"{trace.sources[0]}: it is a plan, with no times for `classic` to show. Use "
            "`tenspeed report`."
        )
    if options.ignore_signposts:
        scope = scopes.whole(trace)
    elif options.start_signpost or options.end_signpost:
        scope = scopes.between(trace, options.start_signpost or None, options.end_signpost or None)
    else:
        scope = scopes.after_last_signpost(trace)
    ops = op_table(trace, scope, options)
    summary = None if options.no_summary else summarise(ops, options)
    base = options.summary_file
    if options.csv and not base:
        base = f"{os.path.splitext(options.csv)[0]}_stacked"  # noqa: PTH122 (it may have no name)

    outputs = {}
    lines = [*terminal.paragraph(f"Scope: {scope.text}. {trace.chip.note}")]
    if options.csv:
        outputs[Path(options.csv)] = csv_bytes(csv_table(ops, options), line_terminator="\r\n")
        lines += screen.overall_dram(ops)
    else:
        lines += screen.op_lines(ops, trace, options)
    if summary is not None and len(summary):
        if base:
            outputs[Path(f"{base}.csv")] = csv_bytes(summary, float_precision=2)
            if options.chart:
                from tenspeed.compat.classic.chart import chart_png

                outputs[Path(f"{base}.png")] = chart_png(summary, options.classic_colors)
        else:
            lines += screen.summary_lines(summary)
    for path, content in outputs.items():
        files.write(path, content, inputs=trace.sources)
        lines.append(terminal.safe(f"Wrote {path}"))

    terminal.show(lines, color=options.color)
    device = trace.ops[scope.start : scope.stop].filter(kind="device")
    if device.is_empty() or ops.is_empty():
        terminal.warn([*trace.warnings, "No device op is in the range. Try --ignore-signposts."])
    else:
        terminal.warn(doubts.about(trace, device))
