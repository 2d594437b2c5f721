"""Measure what `--html` and `--perfetto` write, and how long the page takes to open in Chromium.

Run it with `make bench-pages`. Its figures are in docs/reference/performance.md.
Each command is one run of a whole process, on the traces of run.py. The time to open is the median
of five, in headless Chromium.
"""

import argparse
import shutil
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from run import CLIP, DEEPSEEK, TENSPEED, row, run_once, titles
from tile import tile

DRAWN = """() => new Promise(done => {
    const check = () => document.body.ariaBusy == "false" ? setTimeout(done) : wait();
    const wait = () => requestAnimationFrame(check);
    wait();
})"""


def seconds_to_open(path: Path, runs: int = 5) -> float:
    """The median, from asking a new tab for the file to the first frame with every view drawn."""
    samples = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(runs):
            page = browser.new_page()
            start = time.perf_counter()
            page.goto(path.as_uri())
            page.evaluate(DRAWN)
            samples.append(time.perf_counter() - start)
            page.close()
    return statistics.median(samples)


def measure(name: str, trace: Path, scratch: Path, *, repeats: bool = True) -> None:
    for flags in ([], ["--all"]) if repeats else ([],):
        command: list[str | Path] = [TENSPEED, "report", trace, *flags]
        cells = [f"{run_once(command).seconds:.1f} s"]
        for kind in ("html", "perfetto"):
            out = scratch / f"out.{kind}"
            cost = run_once([*command, f"--{kind}", out])
            cells.append(f"{cost.seconds:.1f} s, {out.stat().st_size / 1e6:.2f} MB")
        row(" ".join([name, *flags]), *cells, f"{seconds_to_open(scratch / 'out.html'):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help=f"the folder with {CLIP} and {DEEPSEEK}")
    traces = parser.parse_args().traces
    titles("Trace", "Report alone", "With `--html`", "With `--perfetto`", "Page opens in")
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        measure("1,872 rows", traces / CLIP, scratch)
        for name, source, rows, chips, repeats in (
            ("100,000 rows, 1 chip", CLIP, 100_000, 1, True),
            ("350,000 rows, 32 chips", DEEPSEEK, 350_000, 32, True),
            ("100,000 rows, no repeats", CLIP, 100_000, 1, False),
        ):
            tile(traces / source, scratch / "big.csv", rows, chips, repeats=repeats)
            measure(name, scratch / "big.csv", scratch, repeats=repeats)


if __name__ == "__main__":
    main()
