"""Starts the workload that `command.json`, beside this file, names.

The profiler's launcher passes its arguments through a shell unquoted, so the user's never go there.
"""

import importlib
import json
import runpy
import sys
from pathlib import Path

HERE = Path(__file__).parent


def main() -> None:
    command = json.loads((HERE / "command.json").read_text())
    sys.argv[:] = command["argv"]
    if recorder := command["recorder"]:
        sys.path.append(str(HERE))
        importlib.import_module(recorder).install()
    try:
        if command["module"]:
            sys.path.insert(0, str(Path.cwd()))
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
            runpy.run_path(sys.argv[0], run_name="__main__")
        sys.exit(0)
    except SystemExit as ending:  # the launcher loses the code
        code = ending.code or 0
        (HERE / "exit_code").write_text(f"{code if isinstance(code, int) else 1:d}")
        raise


if __name__ == "__main__":
    main()
