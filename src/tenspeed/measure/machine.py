"""What a machine has for profiling, and what it lacks."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from tenspeed.errors import TenspeedError
from tenspeed.measure.process import public

# The characters that are safe in a path, since the profiler's launcher quotes nothing.
SAFE = re.compile(r"[\w./+:,@=-]+", re.ASCII)
PCI_ADDRESS = re.compile(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
PCI_DEVICES, DRIVER_NODES = Path("/sys/bus/pci/devices"), Path("/dev/tenstorrent")
_TENSTORRENT = "0x1e52"
_TOOLS = ("tracy-capture", "tracy-csvexport"), ("capture-release", "csvexport-release")
_BUILD = "Build tt-metal from source with the profiler on, as ./build_metal.sh does by default"


@dataclass(frozen=True)
class Need:
    name: str
    found: str | None  # a version or a place
    fix: str
    optional: bool = False


@dataclass(frozen=True)
class Software:
    """The workload's Python, which need not have tenspeed."""

    python: str
    versions: dict[str, str]
    tools: Path
    needs: list[Need]
    ttnn: Path | None = None  # its package
    has_libatomic: bool = True

    def require(self, *, pytest: bool) -> None:
        for need in self.needs:
            if not (need.found or need.optional or (need.name == "pytest" and not pytest)):
                raise TenspeedError(
                    f"{self.python}: the profiler cannot run without {need.name}. "
                    f"{need.fix.rstrip('.')}. `tenspeed doctor` lists all that is lacking."
                )


def software(python: str | None) -> Software:
    """`python` is a path or a name on PATH."""
    name = python or "python"
    path = shutil.which(name) or (None if python else shutil.which("python3"))
    other = "Activate the environment that has ttnn, or name its Python with --python."
    if path is None:
        raise TenspeedError(f"{name}: there is no such program. {other}")
    path = str(Path(path).absolute())
    code = (files("tenspeed.inside") / "probe.py").read_text()
    try:
        said = subprocess.run([path, "-c", code], input=b"", capture_output=True, timeout=120)
        has = json.loads(said.stdout.splitlines()[-1])
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError) as error:
        raise TenspeedError(f"{path}: it does not run as Python 3.10 or later. {other}") from error

    # tenspeed was started by its path, from an environment that has ttnn but is not activated.
    if not (python or has["ttnn"]) and path != sys.executable and find_spec("ttnn"):
        return software(sys.executable)

    home = Path(os.environ.get("TT_METAL_HOME") or Path.cwd()).absolute()
    tools = home / "build/tools/profiler/bin"
    has_tools = any(all((tools / name).is_file() for name in pair) for pair in _TOOLS)
    executable, ttnn = has.pop("executable"), has.pop("ttnn_file", None)
    has_libatomic = has.pop("libatomic", True)
    needs = [
        Need("ttnn", has["ttnn"], f"{other} PyPI's ttnn is built without the profiler."),
        Need("the tracy module", has["tracy"], f"It comes with ttnn. {other}"),
        Need("websockets", has["websockets"], f"Run: {path} -m pip install websockets"),
        Need("pytest", has["pytest"], f"Run: {path} -m pip install pytest"),
        Need(
            "the capture tools",
            str(tools) if has_tools else None,
            f"tracy-capture and tracy-csvexport are not in {tools}. {_BUILD}, and set "
            "TT_METAL_HOME to that checkout.",
        ),
        Need(
            "a plain path to Python",
            executable if SAFE.fullmatch(executable) else None,
            "The launcher hands that path to a shell unquoted. Make the environment in a folder "
            "with no spaces or shell characters in its path.",
        ),
        Need("torch", has["torch"], "Without it, the built-in suite checks no results.", True),
    ]
    versions = {n: v for n, v in has.items() if v and v != "present"}
    return Software(
        path, versions, tools, needs, Path(ttnn).parent if ttnn else None, has_libatomic
    )


def cards() -> list[str]:
    """Their PCI addresses."""
    vendors = sorted(PCI_DEVICES.glob("*/vendor"))
    return [path.parent.name for path in vendors if path.read_text().strip() == _TENSTORRENT]


def hardware() -> list[Need]:
    nodes = sorted(path for path in DRIVER_NODES.glob("*") if os.access(path, os.R_OK | os.W_OK))
    return [
        Need(
            "a card",
            ", ".join(cards()) or None,
            "No Tenstorrent device is on the PCI bus. Profile on a host that has one; tenspeed "
            "reads its traces anywhere.",
        ),
        Need(
            "the driver",
            str(DRIVER_NODES) if nodes else None,
            f"Nothing in {DRIVER_NODES} can be opened. Install tt-kmd and run `sudo modprobe "
            f"tenstorrent`; give a container --device {DRIVER_NODES}.",
        ),
        Need("tt-smi", shutil.which("tt-smi"), "It resets a card. Run: pip install tt-smi", True),
    ]


def check_cards(addresses: list[str], *, reset: bool) -> None:
    for address in addresses:
        if not PCI_ADDRESS.fullmatch(address):
            raise TenspeedError(
                f"--card {address}: give a full PCI address, such as 0000:0a:00.0, since a number "
                "can come to mean someone else's card. `tenspeed doctor` lists them."
            )
    if len(set(addresses)) < len(addresses):
        raise TenspeedError("A card is named twice. Give each --card once.")
    if reset and not addresses:
        raise TenspeedError("A reset needs to know which card is yours. Give --card ADDRESS.")
    if reset and not shutil.which("tt-smi"):
        raise TenspeedError("A reset needs tt-smi on PATH. Run: pip install tt-smi")
    if reset and (absent := [address for address in addresses if address not in cards()]):
        fix = f"Give one of {', '.join(cards())}" if cards() else "It has no card, so drop the flag"
        raise TenspeedError(f"--card {absent[0]}: this machine has no such card to reset. {fix}.")


def reset_card(address: str) -> str | None:
    """Why it failed, if it did.

    tt-smi takes an address that matches no card to mean all the cards that it sees. So it is shown
    this card alone, and is not run if the hang took the card off the bus.
    """
    if address not in cards():
        return "it is no longer on the PCI bus"
    env = {**public(os.environ), "TT_VISIBLE_DEVICES": address}
    try:
        said = subprocess.run(
            ["tt-smi", "-r", address], input=b"", capture_output=True, timeout=300, env=env
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    words = " ".join((said.stderr or said.stdout).decode(errors="replace").split())[-200:]
    if said.returncode:
        return f"tt-smi exited with {said.returncode}: {words}"
    # tt-smi exits with 0 also when the card does not come back.
    return None if address in cards() else "it did not come back on the PCI bus"
