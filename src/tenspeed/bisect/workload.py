"""Sampling a model at a commit: profile or plan its workload, and read one figure."""

import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tenspeed.bisect.figures import Figure, NewSettings, OpCount
from tenspeed.bisect.gauges import TRACES_PER_COMMIT, Unmeasurable, traces_in
from tenspeed.errors import TenspeedError
from tenspeed.history.workloads.record import reading_of
from tenspeed.measure.machine import software
from tenspeed.measure.planning import make_plan
from tenspeed.measure.profile import profile
from tenspeed.measure.profiler import Command, Profiler
from tenspeed.trace.load import load


@dataclass(frozen=True)
class Workload:
    command: Command
    figure: Figure
    name: str  # of the figure
    board: str | None = None  # the mock to plan on; with none, it is profiled
    recorded: bool = False  # the command came from the store

    @property
    def exact(self) -> bool:
        """Whether one sample of a commit says all."""
        return bool(self.board) or isinstance(self.figure, OpCount | NewSettings)

    @property
    def command_line(self) -> str:
        bare = self.command.is_pytest or not self.command.module
        return shlex.join(self.command.argv if bare else ["python", "-m", *self.command.argv])

    @property
    def sampled(self) -> str:
        how = f"plans on a mock {self.board}" if self.board else "profiles"
        return f"{self.name}, in {how} of `{self.command_line}`"


@dataclass
class ByWorkload:
    workload: Workload
    python: str | None
    timeout_s: float
    say: Callable[[str], None]

    @cached_property
    def _profiler(self) -> Profiler:
        """Made after the first build, before which that Python may have no ttnn."""
        return Profiler(software(self.python), say=self.say)

    def sample(self, folder: Path) -> float:
        profiler, path = self._profiler, None
        keep = len(traces_in(folder)) < TRACES_PER_COMMIT
        try:
            run = reading_of(load(path := self._launch(profiler, folder)))
            if run.sample.lacks_rows:
                raise TenspeedError("its trace lacks rows")
        except TenspeedError as error:
            keep = False
            raise Unmeasurable(f"failed ({str(error).rstrip('.')})") from error
        finally:
            if path and not (keep or self.workload.board):
                shutil.rmtree(path.parent)
        return self.workload.figure.of(run)

    def _launch(self, profiler: Profiler, folder: Path) -> Path:
        command, board = self.workload.command, self.workload.board
        if board:
            return make_plan(
                profiler.software, command, board, folder, timeout_s=self.timeout_s
            ).path
        made = profile(profiler, command, folder, timeout_s=self.timeout_s)
        if made.failure:
            raise TenspeedError(made.failure)
        return made.traces[0]
