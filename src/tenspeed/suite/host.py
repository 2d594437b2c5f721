"""Preparing a host for measuring, and putting it back. Each step is opt-in."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from tenspeed.measure.process import public
from tenspeed.units import listing

CPUS = Path("/sys/devices/system/cpu")
HUGE_PAGES = Path("/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages")
_LIST_S = 30  # a mount whose server is gone never answers
_REPAIR_S, _PAGES_S = 300, 60  # tt-metal's limits


@contextmanager
def performance_governor(warn: Callable[[str], None]) -> Iterator[None]:
    """Each CPU gets back the governor that it had."""
    before = {
        p: p.read_text().strip() for p in sorted(CPUS.glob("cpu[0-9]*/cpufreq/scaling_governor"))
    }
    if not before:
        warn("This host has no CPU governor to set, so host times may vary more.")
    try:
        if failed := _set_governors(dict.fromkeys(before, "performance")):
            warn(f"Cannot set the governor of {failed}. Run as root, or allow `sudo cpupower`.")
        yield
    finally:
        if failed := _set_governors(before):
            was = listing(sorted({*before.values()}), 3)
            warn(f"Cannot put back the governor of {failed}. Set it to {was} with cpupower.")


def _set_governors(wanted: dict[Path, str]) -> str:
    """The CPUs where that failed."""

    def others() -> dict[Path, str]:
        return {path: name for path, name in wanted.items() if path.read_text().strip() != name}

    for path, name in others().items():
        with suppress(OSError):
            path.write_text(name)
    left = others()
    for name in set(left.values()):
        cpus = ",".join(path.parents[1].name[3:] for path in left if left[path] == name)
        _succeeds(["sudo", "-n", "cpupower", "-c", cpus, "frequency-set", "-g", name], _LIST_S)
    return listing([path.parents[1].name for path in others()], 4)


def lacking(mounts: Sequence[str], huge_pages: int, repair: str | None, log: Path) -> list[str]:
    """What the host still lacks, after `repair` has had one try."""
    if not (faults := _mounts(mounts) + _pages(huge_pages)) or repair is None:
        return faults
    # Not under the guard: what a repair starts, such as a mount's daemon, is meant to stay.
    with log.open("wb") as output:
        repaired = _succeeds(["bash", "-eo", "pipefail", "-c", repair], _REPAIR_S, output)
    deadline = time.monotonic() + _PAGES_S
    while repaired and _pages(huge_pages) and time.monotonic() < deadline:
        time.sleep(0.5)
    if faults := _mounts(mounts) + _pages(huge_pages):
        faults.append(f"The repair {'did not help' if repaired else 'failed'}; see {log}.")
    return faults


def _mounts(paths: Sequence[str]) -> list[str]:
    """Where nothing is mounted, the folder is still there, but empty."""
    return [
        f"{path} is missing, empty or not answering. Mount it."
        for path in paths
        if not _succeeds(["sh", "-c", 'test -n "$(ls -A -- "$0")"', path], _LIST_S)
    ]


def _pages(wanted: int) -> list[str]:
    has = int(HUGE_PAGES.read_text()) if wanted and HUGE_PAGES.exists() else 0
    if has >= wanted:
        return []
    fix = "Restart tenstorrent-hugepages.service."
    return [f"The host has {has} huge pages of 1 GiB, and needs {wanted}. {fix}"]


def _succeeds(
    argv: list[str], seconds: float, output: IO[bytes] | int = subprocess.DEVNULL
) -> bool:
    env = public(os.environ)
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=env,
            start_new_session=True,
        )
    except OSError:
        return False
    try:
        return process.wait(seconds) == 0
    except subprocess.TimeoutExpired:
        return False
    finally:
        if process.poll() is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
