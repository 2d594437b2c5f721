"""GitHub Actions: the job's summary, annotations and step outputs, within their limits."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from tenspeed.output.terminal import safe, warn

# A suite sets this variable for each job. A tenspeed inside the job notes its failures there.
FAILURES_FILE = "TENSPEED_FAILURES"
SUMMARY_BYTES = 2**20  # for a step; GitHub drops a longer one whole
OUTPUT_BYTES = 500_000  # a job has 1 MB, counted in UTF-16
MATRIX_JOBS = 256
_ANNOTATIONS = 10  # errors, for a step
_CUT = b"\n\nCut short: see the log.\n"
_collectors: list[list[bytes]] = []


def tell(
    title: str,
    summary: bytes | None = None,
    failures: Sequence[str] = (),
    outputs: Mapping[str, object] = {},
    *,
    quiet_stdout: bool = False,
) -> None:
    """Does nothing outside Actions, but to note `failures` for a suite that runs us as a job."""
    _append(FAILURES_FILE, "".join(f"{safe(failure)}\n" for failure in failures).encode())
    if summary:
        _summarise(summary)
        for summaries in _collectors:
            summaries.append(summary)
    for name, value in outputs.items():
        _output(name, value)
    # Within a suite's job, the suite annotates.
    if os.environ.get("GITHUB_ACTIONS") == "true" and FAILURES_FILE not in os.environ:
        _annotate(title, failures, sys.stderr if quiet_stdout else sys.stdout)


def _summarise(summary: bytes) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        room = SUMMARY_BYTES - (Path(path).stat().st_size if Path(path).is_file() else 0)
        if len(summary := cut(summary, room - 1)) < room:
            _append("GITHUB_STEP_SUMMARY", b"\n" + summary)


def cut(summary: bytes, room: int) -> bytes:
    """To whole lines, and a note that says so."""
    if len(summary) <= room:
        return summary
    return summary[: max(0, room - len(_CUT))].rpartition(b"\n")[0] + _CUT


@contextmanager
def collecting_summaries() -> Iterator[list[bytes]]:
    """The list gets each summary that is told meanwhile."""
    summaries: list[bytes] = []
    _collectors.append(summaries)
    try:
        yield summaries
    finally:
        _collectors.pop()


def _output(name: str, value: object) -> None:
    lines = value if isinstance(value, list) else [value]
    text = "\n".join(safe(str(x).lower() if isinstance(x, bool) else str(x)) for x in lines)
    if len(text) > OUTPUT_BYTES and os.environ.get("GITHUB_OUTPUT"):
        warn([f"The output {name} is over GitHub's limit, and was left out. Select less."])
    elif len(lines) > 1:
        end = os.urandom(16).hex()
        _append("GITHUB_OUTPUT", f"{name}<<{end}\n{text}\n{end}\n".encode())
    else:
        _append("GITHUB_OUTPUT", f"{name}={text}\n".encode())


def _annotate(title: str, failures: Sequence[str], stream: TextIO) -> None:
    if len(failures) > _ANNOTATIONS:
        shown = failures[: _ANNOTATIONS - 1]
        failures = [*shown, f"and {len(failures) - len(shown):,} more"]
    for failure in failures:
        line = f"::error title={title}::{safe(failure)[:4000].replace('%', '%25')}"
        print(line.replace("##[", "## [").encode("ascii", "replace").decode(), file=stream)


def links() -> dict[str, str]:
    """To this run and its commit, where they are known."""
    get = os.environ.get
    home = f"{get('GITHUB_SERVER_URL', 'https://github.com')}/{get('GITHUB_REPOSITORY')}"
    found = {}
    if get("GITHUB_REPOSITORY") and (run := get("GITHUB_RUN_ID")):
        found[get("GITHUB_WORKFLOW") or "The run"] = f"{home}/actions/runs/{run}"
    if get("GITHUB_REPOSITORY") and (commit := get("GITHUB_SHA")):
        found[f"commit {commit[:8]}"] = f"{home}/commit/{commit}"
    return found


def _append(variable: str, content: bytes) -> None:
    """The result stands, whether or not it can be told."""
    if content and (path := os.environ.get(variable)):
        try:
            with Path(path).open("ab") as file:
                file.write(content)
        except OSError as error:
            warn([f"Cannot write {variable} ({error.strerror})."])
