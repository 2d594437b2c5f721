"""Running a command so that nothing of it outlives the call, or this process."""

import marshal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tenspeed.run import guard

_TICK_S = 0.1


def run(
    argv: Sequence[str], env: Mapping[str, str], log: Path, go_on: Callable[[], bool]
) -> int | None:
    """The exit code, or None if `go_on` said to stop. `argv[0]` is a path; there is no shell."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, guard.__file__],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # out of the way of signals that are meant for us
        )
    assert process.stdin
    try:
        process.stdin.write(marshal.dumps((list(argv), dict(env))))
        process.stdin.flush()
        while go_on():
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_TICK_S)
        return None
    finally:
        with suppress(BrokenPipeError):
            process.stdin.close()
        process.wait()


def head_commit() -> str | None:
    """Of the git checkout around the current folder."""
    try:
        command = ["git", "rev-parse", "--verify", "HEAD"]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
