"""Running one tenspeed command for each shard, as a Slurm job array."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.measure.process import public
from tenspeed.units import numbered

_LONGEST_PAUSE_S = 30  # between questions to the controller
_MAX_UNANSWERED_POLLS = 20  # in a row, before giving up on the controller
_OURS_ALONE = ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")  # hidden from tasks: only we write them


@dataclass(frozen=True)
class Array:
    """Nodes must see the current folder, and this Python, at the same paths."""

    count: int
    command: list[str]  # tenspeed's words, to which --shard and --output are added,
    arguments: list[str]  # and what follows those
    options: str  # for sbatch, as typed
    say: Callable[[str], None]

    def run(self, shards: Sequence[int], folder: Path) -> None:
        """Shard I writes to `folder/I`, and its output goes to `folder/I.log`."""
        files.make_folder(folder)
        place = str(folder.absolute())
        task = (
            f"exec {shlex.join([sys.executable, '-m', 'tenspeed', *self.command])} --slurm 0 "
            f'--shard "$SLURM_ARRAY_TASK_ID/{self.count}" '
            f'--output {shlex.quote(place)}/"$SLURM_ARRAY_TASK_ID" -- {shlex.join(self.arguments)}'
        )
        try:
            own = shlex.split(self.options)
        except ValueError as error:
            raise TenspeedError(f"--sbatch {self.options}: {error}. Close the quote.") from error
        submitted = _ask(
            *("sbatch", "--job-name=tenspeed", "--no-requeue", *own, "--parsable"),
            f"--array={','.join(map(str, shards))}",
            f"--output={place.replace('%', '%%')}/%a.log",
            script=f"#!/bin/sh\n{task}\n",
        )
        if submitted.returncode:
            why = " ".join(submitted.stderr.split())
            raise TenspeedError(f"Slurm refused the job ({why}). Check --sbatch, and `sinfo`.")
        # With -M it answers JOB;CLUSTER. On the default cluster, that number is another job.
        job, _, cluster = submitted.stdout.split()[-1].partition(";")
        where = [f"--clusters={cluster}"] if cluster else []
        try:
            self.say(f"Submitted {numbered('shard', shards)} of {self.count} as Slurm job {job}.")
            self._wait(job, where)
        except BaseException:
            _ask("scancel", *where, job)
            self.say(f"Cancelled Slurm job {job}. --rerun goes on from what was saved.")
            raise

    def _wait(self, job: str, where: list[str]) -> None:
        pause, silences, told = 0.5, 0, ""
        while True:
            time.sleep(pause := min(pause * 1.1, _LONGEST_PAUSE_S))
            queue = _ask("squeue", "--noheader", "--array", "--format=%T", f"--jobs={job}", *where)
            lines = queue.stdout.lower().splitlines()
            states = [line.strip() for line in lines if line and not line.startswith("cluster:")]
            if not states and (not queue.returncode or "Invalid job id" in queue.stderr):
                return
            silences = silences + 1 if queue.returncode else 0
            if silences > _MAX_UNANSWERED_POLLS:
                raise TenspeedError(f"Slurm does not answer ({queue.stderr.strip()}). See `sinfo`.")
            now = ", ".join(f"{states.count(state)} {state}" for state in sorted({*states}))
            if now and now != told:
                self.say(f"Shards: {now}")
                told = now


def _ask(*argv: str, script: str = "") -> "subprocess.CompletedProcess[str]":
    env = {name: value for name, value in public(os.environ).items() if name not in _OURS_ALONE}
    try:
        return subprocess.run(
            argv,
            input=script,
            capture_output=True,
            errors="surrogateescape",
            env=env,
            start_new_session=True,
        )
    except OSError as error:
        raise TenspeedError(
            f"{argv[0]}: cannot run it ({error.strerror}). Use --slurm where Slurm's commands are."
        ) from error
