"""A pytest plugin that runs the tests in `tests.json`, with signposts around each one's call.

It notes what happens in `events.jsonl` as it happens, so that a crash or a hang has a name.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).parent
_wanted: list[str] | None = json.loads((HERE / "tests.json").read_text())
_numbers = {test: number for number, test in enumerate(_wanted or [])}


def _note(event: str, test: str, text: str = "") -> None:
    with (HERE / "events.jsonl").open("a") as file:
        file.write(json.dumps([event, test, text, time.time()]) + "\n")


def _reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}"
    if isinstance(report.longrepr, tuple):  # a skip
        return str(report.longrepr[2])
    crash = getattr(report.longrepr, "reprcrash", None)
    last_lines = report.longreprtext.strip().splitlines()[-1:]
    lines = (crash.message.strip().splitlines() if crash else last_lines) or ["no reason given"]
    return " ".join(" ".join(lines[:3]).removeprefix("E ").split())[:400]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    """Workers would not share one capture, and one failure must not cost the rest."""
    config.option.maxfail = 0
    config.option.continue_on_collection_errors = _wanted is not None
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: pytest.Collector) -> pytest.CollectReport | None:
    """Another launch's file is not even imported, unless an argument names a test in it."""
    if _wanted and isinstance(collector, pytest.Module):
        files = {test.partition("::")[0] for test in _wanted}
        if collector.nodeid not in files and not any("::" in arg for arg in collector.config.args):
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
    return None


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        _note("broken", report.nodeid, _reason(report))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if _wanted is not None:
        found = {item.nodeid: item for item in items}
        items[:] = [found[test] for test in _wanted if test in found]


def pytest_collection_finish(session: pytest.Session) -> None:
    places: dict[str, Path] = {}
    for item in session.items:
        _note("collected", item.nodeid, item.name)
        if places.setdefault(item.nodeid, item.path) != item.path:
            _note("broken", str(item.path), f"two files give the id {item.nodeid}; set --rootdir")


def pytest_runtest_logstart(nodeid: str) -> None:
    _note("started", nodeid)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if not report.passed:
        event = "untidy" if report.when == "teardown" else report.outcome
        _note(event, report.nodeid, _reason(report))


def pytest_keyboard_interrupt(excinfo: pytest.ExceptionInfo[BaseException]) -> None:
    _note("exited", "", " ".join(str(excinfo.value).split())[:400])


def pytest_unconfigure() -> None:
    """A thread that a test left would keep the process from ending, and the report from coming."""
    if seconds := os.environ.get("TENSPEED_EXIT_SECONDS"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(int(seconds))


def pytest_runtest_logfinish(nodeid: str) -> None:
    _note("finished", nodeid)


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Function) -> Generator[None, None, None]:
    """A test's id does not survive as a signpost's title, so its number stands there."""
    from tracy import signpost

    signpost(f"tenspeed_{_numbers[item.nodeid]}_begin")
    yield
    signpost(f"tenspeed_{_numbers[item.nodeid]}_end")
    # Reading empties the card's buffer, which a hundred tests would overflow.
    ttnn = sys.modules["ttnn"]
    fixtures = getattr(item, "funcargs", {}).values()
    for device in {id(one): one for one in fixtures if isinstance(one, ttnn.MeshDevice)}.values():
        ttnn.ReadDeviceProfiler(device)
