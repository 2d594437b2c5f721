"""Installs tenspeed for the action, once for each version, Python and platform.

`install.py locate` only says where. This runs before tenspeed is there, so it imports nothing else.
"""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import time
import venv
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
PREFIX = "tenspeed-"
UNUSED_DAYS = 14  # a self-hosted runner keeps an install for so long after its last job


def files_below(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if "__pycache__" not in p.parts and p.is_file())


def locate() -> Path:
    """The folder is named for everything that its content depends on, and so is the cache's key."""
    tools = os.environ.get("RUNNER_TOOL_CACHE", "")
    parent = Path(tools if os.access(tools, os.W_OK) else os.environ["RUNNER_TEMP"])
    python = Path(sys.executable).resolve(), sys.version
    machine = sys.platform, platform.machine(), platform.libc_ver(), os.getuid()
    key = hashlib.sha256(repr((parent, python, machine)).encode())
    recipe = [ROOT / name for name in ("requirements.txt", "pyproject.toml", "action/install.py")]
    for path in recipe + files_below(ROOT / "src"):
        key.update(repr((path.relative_to(ROOT), path.stat().st_size)).encode() + path.read_bytes())
    return parent / f"{PREFIX}{key.hexdigest()[:24]}"


def size(home: Path) -> str:
    return str(sum(path.stat().st_size for path in files_below(home / "lib")))


def is_whole(home: Path) -> bool:
    """A cancelled job, or a cache that was restored in part, leaves less than was noted."""
    with suppress(OSError):
        return (home / "size").read_text() == size(home) and (home / "bin/tenspeed").is_file()
    return False


def install(home: Path) -> None:
    venv.create(home, clear=True, symlinks=True, with_pip=True)
    # -I, or pip would leave out whatever it finds on the job's PYTHONPATH.
    pip = [str(home / "bin/python"), "-I", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    pins = f"--constraint={ROOT / 'requirements.txt'}"
    # A copy, since a gate may check out another version of this folder.
    subprocess.run([*pip, "install", "--no-compile", pins, f"{ROOT}[postgres]"], check=True)
    subprocess.run([*pip, "uninstall", "--quiet", "--yes", "pip", "setuptools"], check=True)
    # Only what most commands import is compiled.
    usual = "import tenspeed.cli, tenspeed.compare.views.diff, tenspeed.explain.views.report"
    subprocess.run([*pip[:2], "-c", usual], check=True)
    (home / "size").write_text(size(home))


def remove_unused(parent: Path) -> None:
    for note in parent.glob(f"{PREFIX}*/size"):
        with suppress(OSError):
            if time.time() - note.stat().st_mtime > UNUSED_DAYS * 86400:
                shutil.rmtree(note.parent)


def put_on_path(home: Path) -> None:
    """Only the command, so that `python` is still the one that has ttnn."""
    link = Path(os.environ["RUNNER_TEMP"], "tenspeed/path/tenspeed")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(home / "bin/tenspeed")
    append("GITHUB_PATH", str(link.parent))


def append(variable: str, *lines: str) -> None:
    with Path(os.environ[variable]).open("a") as file:
        print(*lines, sep="\n", file=file)


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("tenspeed needs Python 3.10 or later as python3. Add actions/setup-python.")
    home = locate()
    if sys.argv[1:] == ["locate"]:
        ready = str(is_whole(home)).lower()
        append("GITHUB_OUTPUT", f"folder={home}", f"key={home.name}", f"ready={ready}")
        return
    # Runners on one host may share the folder.
    fcntl.flock(os.open(home.parent, os.O_RDONLY), fcntl.LOCK_EX)
    if not is_whole(home):
        try:
            install(home)
        except subprocess.CalledProcessError:
            shutil.rmtree(home, ignore_errors=True)
            sys.exit("tenspeed could not be installed. The cause is above.")
    (home / "size").touch()
    remove_unused(home.parent)
    put_on_path(home)


if __name__ == "__main__":
    main()
