"""The flags. argparse reads them, because scripts may shorten them as argparse allows."""

import argparse
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tenspeed.errors import TenspeedError

if TYPE_CHECKING:
    from tenspeed.trace.source import Source


@dataclass(frozen=True)
class Options:
    csv_files: "Sequence[Source]"
    start_signpost: str | None
    end_signpost: str | None
    ignore_signposts: bool
    print_signposts: bool
    min_percentage: float
    id_range: tuple[int | None, int | None] | None
    arch: str | None
    csv: str | os.PathLike[str] | None
    no_advice: bool
    raw_op_codes: bool
    no_host_ops: bool
    no_summary: bool
    group_by: str
    classic_colors: bool
    summary_file: str | os.PathLike[str] | None
    no_merge_devices: bool
    active_experts: int | None
    color: bool | None = None
    chart: bool = True


_SWITCHES = {
    "--ignore-signposts": "Take the whole file, and keep the signposts' rows.",
    "--print-signposts": "Keep the rows of signposts inside the range.",
    "--color": "Colour, even when not on a terminal.",
    "--no-color": "No colour.",
    "--no-advice": "Leave out the advice.",
    "--tracing-mode": "Accepted; ops are always in the order of execution.",
    "--raw-op-codes": "Add the bare op code as the CSV's last column.",
    "--no-host-ops": "Leave out host ops.",
    "--no-summary": "Leave out the grouped summary.",
    "--no-stacked-report": "Old name of --no-summary.",
    "--no-stack-by-in0": "Old form of --group-by op.",
    "--classic-colors": "A colour for each group in the chart, not a hue for each category.",
    "--no-merge-devices": "One row for each chip.",
}
_VALUES = {
    "--start-signpost": ("NAME", "Start after the first signpost of this name."),
    "--end-signpost": ("NAME", "End at the first signpost of this name after the start."),
    "--id-range": ("A-B", "Keep these ids; either end may be left out."),
    "--arch": ("BOARD", "The board: wormhole, blackhole, n300, p100, p150, bh20, n1..."),
    "--csv": ("FILE", "Write the table here, and the summary beside it, instead of printing."),
    "--summary-file": ("BASE", "Write the summary to BASE.csv and BASE.png."),
    "--stacked-csv": ("BASE", "Old name of --summary-file."),
}


def parse(arguments: Sequence[str], arch: str | None) -> Options:
    parser = argparse.ArgumentParser(
        prog="tenspeed classic",
        description="tt-perf-report 1.4.1's table, advice and files, from tenspeed's results.",
        epilog="Example: tenspeed classic trace.csv --ignore-signposts --csv ops.csv",
    )
    parser.add_argument("csv_files", nargs="+", metavar="TRACE", help="One for each host of a run.")
    for flag, (metavar, text) in _VALUES.items():
        parser.add_argument(flag, metavar=metavar, help=text)
    parser.add_argument(
        "--min-percentage", type=float, default=0.5, metavar="X", help="Grey out smaller rows."
    )
    parser.add_argument("--group-by", choices=["op", "memory", "category"], help="Default: memory.")
    parser.add_argument(
        "--active-experts", type=int, metavar="K", help="Experts per token, for sparse matmuls."
    )
    for flag, text in _SWITCHES.items():
        parser.add_argument(flag, action="store_true", help=text)

    given = vars(parser.parse_intermixed_args(arguments))
    if given["active_experts"] is not None and given["active_experts"] < 1:
        raise TenspeedError("--active-experts must be 1 or more.")
    color = False if given["no_color"] else given["color"] or None
    return options_from(
        given
        | {"arch": given["arch"] or arch, "id_range": _id_range(given["id_range"]), "color": color}
    )


def options_from(given: dict[str, Any]) -> Options:
    """From values under the flags' names, old names among them."""
    given = given | {
        "no_summary": given["no_summary"] or given["no_stacked_report"],
        "group_by": given["group_by"] or ("op" if given["no_stack_by_in0"] else "memory"),
        "summary_file": given["summary_file"] or given["stacked_csv"],
    }
    return Options(**{k: v for k, v in given.items() if k in Options.__dataclass_fields__})


def _id_range(text: str | None) -> tuple[int | None, int | None] | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{0,15})-(\d{0,15})", text.replace(",", "").replace(" ", ""))
    low, high = (int(end) if end else None for end in found.groups()) if found else (None, None)
    if not found or (low is not None and high is not None and low > high):
        raise TenspeedError(f"--id-range {text!r} is no range. Write it as 5-10, 31- or -12.")
    return low, high
