"""Asking real ttnn, on a mock board, which candidates it accepts."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tenspeed.errors import TenspeedError
from tenspeed.measure.machine import Software
from tenspeed.measure.mock import mock_board
from tenspeed.measure.planning import require_pytest, require_ttnn, run_on_mock
from tenspeed.measure.profiler import Command, prepared, scratch
from tenspeed.trace.plan_failures import reason_of
from tenspeed.tune.trials import TunedCall
from tenspeed.tune.tune_file import tune_file

_SILENCE_S = 120  # on one candidate, before it counts as hanging; they take under a second
_TELL_EVERY_S = 15
_LONGEST_REASON = 400  # characters

Answer = dict[str, Any]  # from `inside/trial.py`


def check(software: Software, subjects: Sequence[TunedCall], say: Callable[[str], None]) -> None:
    """Gives a reason to each trial that is not accepted."""
    require_ttnn(software)
    require_pytest(software)  # the candidates are written as tests
    trials = [trial for subject in subjects for trial in subject.trials]
    board = subjects[0].recorded.index.plan.board
    answers: dict[str, Answer] = {}
    with scratch() as folder:
        path = folder / "candidates.py"
        path.write_text(tune_file(subjects, lambda one: one.trials), encoding="utf-8")
        while todo := [one.name for one in trials if one.name not in answers]:
            answers |= _ask(software, board, path, todo, say)
    for trial in trials:
        before = answers[(trial.before or trial).name]
        trial.reason = _fault(answers[trial.name], before, trial.candidate.changes_numerics)
        trial.ops = len(answers[trial.name].get("ops", ()))


def _ask(
    software: Software, board: str, path: Path, todo: list[str], say: Callable[[str], None]
) -> dict[str, Answer]:
    """One process, which answers until it is done, crashes or hangs."""
    written = path.with_suffix(".jsonl")
    written.write_bytes(b"")
    told = time.time()

    def go_on() -> bool:
        nonlocal told
        if time.time() - told > _TELL_EVERY_S:
            told, done = time.time(), written.read_bytes().count(b"\n") // 2
            say(f"{len(todo) - done} left to check")
        return time.time() - written.stat().st_mtime < _SILENCE_S

    command = Command(["tenspeed_inside.trial", str(path), str(written), *todo], module=True)
    with prepared(command) as launch:
        run_on_mock(software, mock_board(board), launch, {}, go_on)
        lines = written.read_text().split("\n")[:-1]
        if not (answers := dict(map(json.loads, lines))):
            raise TenspeedError(
                f"{software.python}: it cannot open a mock {board} ({launch.cause}). See "
                "`tenspeed doctor`."
            )
    fatal = {"refusal": "it hangs" if launch.code is None else "it crashes the process"}
    return {name: answer or fatal for name, answer in answers.items()}


def _fault(answer: Answer, before: Answer, changes_numerics: bool) -> str | None:
    if refusal := answer.get("refusal"):
        return f"ttnn refuses it: {reason_of(refusal)[:_LONGEST_REASON]}"
    if "refusal" in before:
        return "the call that it would replace cannot run alone"
    if answer["output"] != before["output"]:
        return "its output has another shape, type, layout or memory than the original's"
    precisions = dict(before["ops"])
    changed = (
        name for name, precision in answer["ops"] if precisions.get(name, precision) != precision
    )
    if not changes_numerics and (name := next(changed, None)):
        return f"ttnn would run its {name} at another precision"
    return None
