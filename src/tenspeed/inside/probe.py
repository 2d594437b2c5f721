"""Prints what this Python has for profiling. Importing tracy would make folders, so it does not."""

import ctypes
import json
import platform
import sys
from importlib import metadata, util


def _version(module: str) -> str | None:
    if util.find_spec(module) is None:
        return None
    try:
        return metadata.version(module)
    except metadata.PackageNotFoundError:
        return "present"


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    modules = {name: _version(name) for name in ("ttnn", "tracy", "websockets", "pytest", "torch")}
    ttnn = util.find_spec("ttnn")
    places = {"executable": sys.executable, "ttnn_file": ttnn and ttnn.origin}
    system = {"libatomic": _loads("libatomic.so.1")}  # ttnn needs it, and minimal images lack it
    print(json.dumps({"python": platform.python_version(), **places, **modules, **system}))
