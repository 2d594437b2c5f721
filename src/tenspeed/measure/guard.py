"""Runs a command, and ends all that it started: when it exits, or when our standard input closes.

That input closes however the caller ends, SIGKILL included. As a subreaper, this process inherits
every orphan below it, so none escapes by starting a session of its own, as the profiler's
workload does. It is run as a script, and imports little so that it starts quickly.
"""

import ctypes
import marshal
import os
import select
import signal
import sys
import time

_SET_CHILD_SUBREAPER = 36
_GRACE_S = 3  # between SIGTERM and SIGKILL, to close the card
_STUCK_S = 30  # a process that waits on a driver may never end


def main() -> int:
    argv, env, alive, sys.path[:] = marshal.load(sys.stdin.buffer)
    os.set_inheritable(alive, False)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
    child = os.posix_spawn(
        argv[0], argv, env, file_actions=no_input, setpgroup=0, setsigdef=[signal.SIGPIPE]
    )
    codes: dict[int, int] = {}
    while _reap(codes) and child not in codes:
        ready = select.select([sys.stdin, woken], [], [])[0]
        if sys.stdin in ready or set(os.read(woken, 1024)) != {signal.SIGCHLD}:
            break
    _end_all(codes)
    code = codes.get(child, -signal.SIGKILL)
    return 128 - code if code < 0 else code


def _reap(codes: dict[int, int]) -> bool:
    """Notes the children that have ended, and says whether any are left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _end_all(codes: dict[int, int]) -> None:
    start, asked = time.monotonic(), set()
    while _reap(codes) and (waited := time.monotonic() - start) < _STUCK_S:
        from contextlib import suppress

        import psutil

        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if waited > _GRACE_S:
                    process.kill()
                elif process not in asked:
                    asked.add(process)
                    process.terminate()
        time.sleep(0.02)


if __name__ == "__main__":
    sys.exit(main())
