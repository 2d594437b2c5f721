"""Handing batches of tests to cards until every one is settled."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

from tenspeed.measure.batch import Outcome, measure
from tenspeed.measure.machine import reset_card
from tenspeed.measure.profiler import Command, Profiler
from tenspeed.units import count

_SUSPECT_LAUNCHES = 10  # in a row: then the card or the set-up is at fault, and not the tests
_MINUTES_FROM_S = 100  # a longer estimate is shown in minutes
_PROGRESS_S = 15  # between lines, within a launch


def batches(wanted: dict[str, int], size: int, cards: int) -> list[list[str]]:
    """Batches of about equal size. A test that needs three samples is in three of them."""
    found = []
    for repeat in range(max(wanted.values(), default=0)):
        tests = [test for test, times in wanted.items() if times > repeat]
        parts = min(len(tests), math.ceil(math.ceil(len(tests) / size) / cards) * cards)
        found += [
            tests[n * len(tests) // parts : (n + 1) * len(tests) // parts] for n in range(parts)
        ]
    return found


@dataclass
class Dispatcher:
    profiler: Profiler
    command: Command
    timeout_s: float
    reset: bool
    record: Callable[[Outcome, str | None], None]  # never two at once
    warnings: list[str] = field(default_factory=list)

    def run(self, todo: list[list[str]], cards: list[str]) -> None:
        """Until all is settled, or every card is given up."""
        self._queue, self._turn = deque(todo), threading.Condition()
        self._running: dict[str | None, tuple[int, int]] = {}  # tests run, of how many
        self._fatal: set[str] = set()
        self._stopped, self._settled, self._launches = False, 0, 0
        self._start = self._told = time.monotonic()
        with ThreadPoolExecutor(len(cards) or 1) as pool:
            try:
                named: list[str | None] = [*cards] or [None]
                lanes = [pool.submit(self._work, card, len(cards) > 1) for card in named]
                # With polars loaded, Ctrl-C does not interrupt a wait that has no timeout.
                while lanes:
                    done, pending = wait(lanes, 0.1, FIRST_EXCEPTION)
                    lanes = [*pending]
                    for lane in done:
                        lane.result()
            finally:
                self._stopped = True  # also on Ctrl-C, and each lane then ends its launch

    def _work(self, card: str | None, shared: bool) -> None:
        env = {"TT_VISIBLE_DEVICES": card} if card else {}
        if card and shared:  # processes that compile at once need a cache each
            cache = os.environ.get("TT_METAL_CACHE") or Path.home() / ".cache/tt-metal-cache"
            env["TT_METAL_CACHE"] = str(Path(cache) / card.replace(":", "_"))
        streak = 0
        while tests := self._next(card):

            def go_on(done: int, size: int = len(tests)) -> bool:
                with self._turn:
                    self._running[card] = done, size
                    if time.monotonic() - self._told > _PROGRESS_S:
                        self._tell()
                return not self._stopped

            outcome = measure(
                self.profiler, self.command, tests, timeout_s=self.timeout_s, env=env, go_on=go_on
            )
            if self._stopped and outcome.hung:
                return
            self._settle(outcome, card)
            streak = streak + 1 if outcome.card_suspect else 0
            why = f"{streak} launches in a row went wrong" if streak >= _SUSPECT_LAUNCHES else None
            if outcome.hung and self.reset and card:
                self.profiler.say(f"Resetting card {card} after the hang.")
                why = reset_card(card) or why
            if why:
                self.warnings.append(
                    f"Gave up on {f'card {card}' if card else 'the card'}: {why}. Reset it, read "
                    "the logs, and run this again with --rerun."
                )
                return

    def _next(self, card: str | None) -> list[str]:
        """A launch on another card may yet hand tests back."""
        with self._turn:
            while not self._stopped and (self._queue or self._running):
                if not self._queue:
                    self._turn.wait(0.1)
                # A crash or a hang is too costly to try again.
                elif tests := [test for test in self._queue.popleft() if test not in self._fatal]:
                    self._running[card] = 0, len(tests)
                    return tests
        return []

    def _settle(self, outcome: Outcome, card: str | None) -> None:
        with self._turn:
            self.record(outcome, card)
            self._fatal |= {one.test for one in outcome.attempts if one.kind == "fatal"}
            self._queue.extendleft(reversed(outcome.again))
            self._settled += len(outcome.attempts)
            self._launches += 1
            del self._running[card]
            self._tell()

    def _tell(self) -> None:
        self._told = time.monotonic()
        done = self._settled + sum(done for done, _ in self._running.values())
        left = sum(size - done for done, size in self._running.values())
        left += sum(test not in self._fatal for batch in self._queue for test in batch)
        seconds = (self._told - self._start) / done * left if done else 0
        estimate = f"{seconds / 60:.0f} min" if seconds > _MINUTES_FROM_S else f"{seconds:.0f} s"
        progress = f"{done:,} of {done + left:,} test runs, {count(self._launches, 'launch')} done"
        self.profiler.say(f"{progress}, about {estimate} left" if seconds else progress)
