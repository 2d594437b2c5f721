"""The file that a plan's records are written to, as they happen.

docs/reference/plan.md lists them.
"""

import json
import os
import threading
from pathlib import Path

from .watch import Places

PID = os.getpid()  # of the process to record: a data loader's forked workers are not
lock = threading.RLock()
_file = (Path(__file__).parents[1] / "records.jsonl").open("a", encoding="ascii")
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
flush = _file.flush


def write(*record: object) -> None:
    if os.getpid() == PID:
        _file.write(_encode(record) + "\n")


places = Places(write)
