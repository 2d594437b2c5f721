"""Measure how long each view of a `history site` folder takes to open in Chromium.

Run it with `make bench-site`. Its figures are in docs/reference/performance.md.
Each is the median of five openings, each in a new tab of headless Chromium.
"""

import argparse
import shutil
import statistics
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from pages import DRAWN
from run import row, titles

VIEWS = {
    "Changes": "",
    "Table": "#view=table",
    "Table, all dates": "#view=table&dates=all",
    "Charts": "#view=charts",
}


def seconds_to_open(browser: Browser, address: str, runs: int = 5) -> float:
    """The median, from asking a new tab for the address to the first frame with the view drawn."""
    samples = []
    for _ in range(runs):
        page = browser.new_page()
        start = time.perf_counter()
        page.goto(address)
        page.evaluate(DRAWN)
        samples.append(time.perf_counter() - start)
        page.close()
    return statistics.median(samples)


def views_of(browser: Browser, index: str) -> dict[str, str]:
    """Those of models, if the site has any, and else those of sweeps."""

    def first_link(view: str, selector: str) -> str | None:
        with browser.new_page() as page:
            page.goto(index + view)
            page.evaluate(DRAWN)
            links = page.locator(selector)
            return links.first.get_attribute("href") if links.count() else None

    if not (model := first_link("#view=models", ".model a")):
        return VIEWS | {"Trend": first_link(VIEWS["Table"], "#grid .test")}
    model += "&rest=1"  # with all its ops in sight
    trend = first_link(model, "#ops a")
    return {"Changes": "", "Models": "#view=models", "A model": model, "An op": trend}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path, help="the folder that `tenspeed history site` wrote")
    index = (parser.parse_args().site / "index.html").resolve().as_uri()
    titles("View", "Opens in")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, view in views_of(browser, index).items():
            row(name, f"{seconds_to_open(browser, f'{index}{view}'):.2f} s")


if __name__ == "__main__":
    main()
