"""A sweep: collect the tests, measure each a few times, and save after every launch."""

import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from tenspeed.errors import TenspeedError
from tenspeed.formats.sweep import (
    PREFIX,
    Metadata,
    Shard,
    Sweep,
    read_sweep,
)
from tenspeed.measure.batch import collect
from tenspeed.measure.git import check_rerun, head_commit, pull_request
from tenspeed.measure.machine import check_cards
from tenspeed.measure.profiler import Command, Profiler, inside, scratch
from tenspeed.records import UNKNOWN
from tenspeed.sweep.dispatch import Dispatcher, batches
from tenspeed.sweep.result_files import ResultFiles, newest_of_each, place_of, reserve, zone_of
from tenspeed.sweep.selection import chosen, matching, parse_shard, shard_of
from tenspeed.sweep.tally import Tally

# Each tensor option, and the variable that the built-in suite, like ttperf's, reads it from.
_VARIABLES = {
    "dtype": "TTPERF_CUSTOM_DTYPE",
    "layout": "TTPERF_CUSTOM_LAYOUT",
    "memory": "TTPERF_CUSTOM_MEMORY_CONFIG",
}
_BUILTIN = "builtin_suite.py"
_BUILTIN_SHAPE = "1,1,32,32"


@dataclass(frozen=True)
class SweepRequest:
    """The flags of `tenspeed sweep`."""

    tests: Sequence[str]  # pytest's arguments, or with `builtin` the ops
    output: Path
    builtin: bool = False
    repeat: int = 3
    timeout: float = 300
    batch_size: int = 100
    isolate: bool = False
    exclude: Sequence[str] = ()
    shard: str | None = None
    balance: Path | None = None
    rerun: bool = False
    cards: Sequence[str] = ()
    reset: bool = False
    board: str | None = None
    timezone: str = "UTC"
    shape: str | None = None
    options: dict[str, str] = field(default_factory=dict)  # dtype, layout and memory


@dataclass(frozen=True)
class Swept:
    sweep: Sweep
    path: Path
    warnings: list[str]


def sweep(profiler: Profiler, request: SweepRequest) -> Swept:
    zone, cards = zone_of(request.timezone), [card.lower() for card in request.cards]
    check_cards(cards, reset=request.reset)
    if request.rerun:
        check_rerun()
    warnings: list[str] = []
    with selected(profiler, request, warnings) as (command, tests, shard):
        now = datetime.now(zone)
        metadata = _metadata(profiler, request, shard, now)
        earlier = _to_resume(request.output, metadata, warnings) if request.rerun else None
        place, start = earlier or (reserve(request.output, now), Sweep(metadata, []))
        if earlier:
            kept = start.metadata
            metadata = replace(
                metadata,
                measurement_date=kept.measurement_date,
                rerun_mode=True,
                board=metadata.board or kept.board,
            )
        tally = Tally(place, metadata, start, tests, zone)
        tally.save()
        todo = batches(
            dict(tally.wanted), 1 if request.isolate else request.batch_size, len(cards) or 1
        )
        dispatcher = Dispatcher(profiler, command, request.timeout, request.reset, tally.record)
        try:
            dispatcher.run(todo, cards)
        except (KeyboardInterrupt, SystemExit):
            profiler.say(f"Stopped. What was measured is in {place.partial}; --rerun goes on.")
            raise
    if (head_commit() or UNKNOWN) != metadata.git_commit_id:
        warnings.append(
            f"The checkout left commit {metadata.git_commit_id[:8]} during the sweep, so later "
            "samples may be of other code. Sweep again."
        )
    if request.builtin and "torch" not in profiler.software.versions:
        warnings.append("The ops' results were not checked. For that, install torch beside ttnn.")
    result = tally.as_sweep()
    place.finish(result)
    return Swept(result, place.final, warnings + dispatcher.warnings)


@contextmanager
def selected(
    profiler: Profiler, request: SweepRequest, warnings: list[str]
) -> Iterator[tuple[Command, dict[str, str], Shard | None]]:
    """The pytest command, and the node ids and names of this shard's tests."""
    numbers = parse_shard(request.shard) if request.shard is not None else None
    if request.balance and not numbers:
        raise TenspeedError("--balance divides tests among shards. Give --shard I/N too.")
    if not (request.tests or request.builtin):
        raise TenspeedError("No tests were named. Give pytest's paths or node ids, or --builtin.")
    earlier = read_sweep(request.balance) if request.balance else None
    variables = {_VARIABLES[name]: value for name, value in request.options.items()}
    if shape := _shape(request):
        variables |= {"PERF_SHAPE": shape, "TTPERF_CUSTOM_SHAPE": shape}
    profiler.software.require(pytest=True)
    with scratch() as folder:
        arguments = [*request.tests]
        if request.builtin:
            (folder / _BUILTIN).write_bytes(inside(_BUILTIN))
            (folder / "pytest.ini").write_text("[pytest]\n")
            arguments = [str(folder / _BUILTIN)]
        command = Command(["pytest", *arguments], module=True, env=variables)
        tests = collect(profiler, command)
        tests = chosen(tests, request.tests) if request.builtin else tests
        left_out: set[str] = set()
        for pattern in request.exclude:
            if not (found := matching(tests, pattern)):
                warnings.append(f"--exclude {pattern} matches no test.")
            left_out |= found
        if not (tests := {test: name for test, name in tests.items() if test not in left_out}):
            raise TenspeedError("Every test is excluded. Drop an --exclude.")
        tests, shard = shard_of(tests, *numbers, earlier) if numbers else (tests, None)
        yield command, tests, shard


def _shape(request: SweepRequest) -> str | None:
    shape = request.shape or os.environ.get("PERF_SHAPE") or (request.builtin and _BUILTIN_SHAPE)
    if not shape:
        return None
    plain = shape.lower().replace("x", ",").replace(" ", "")
    if not re.fullmatch(r"[1-9]\d{0,8}(?:,[1-9]\d{0,8})+", plain, re.ASCII):
        raise TenspeedError(f"{shape!r} is no shape. Give two sizes or more, as in 1,1,32,32.")
    return plain


def _metadata(
    profiler: Profiler, request: SweepRequest, shard: Shard | None, now: datetime
) -> Metadata:
    options = {
        name: request.options.get(name) or os.environ.get(v) for name, v in _VARIABLES.items()
    }
    return Metadata(
        measurement_date=now.isoformat(timespec="microseconds"),
        total_tests=0,
        successful_tests=0,
        failed_tests=0,
        failed_test_names=[],
        rerun_mode=False,
        git_commit_id=head_commit() or UNKNOWN,
        git_branch=pull_request(),
        board=request.board,
        shape=_shape(request),
        options={name: value for name, value in options.items() if value},
        host=socket.gethostname(),
        shard=shard,
        versions={"tenspeed": version("tenspeed"), **profiler.software.versions},
        method="isolated" if request.isolate else "batched",
        repeat=request.repeat,
    )


def _to_resume(
    folder: Path, now: Metadata, warnings: list[str]
) -> tuple[ResultFiles, Sweep] | None:
    """The newest sweep in the folder whose samples are of the same thing."""
    found = []
    for path in newest_of_each([*folder.glob(f"{PREFIX}*.json")]):
        try:
            if place := place_of(path):
                found.append((place, read_sweep(path)))
        except TenspeedError as error:
            warnings.append(f"Passed over {error}")
    found.sort(key=lambda one: one[1].start, reverse=True)
    for place, old in found:
        if not _difference(old.metadata, now):
            if now.git_commit_id == UNKNOWN:
                warnings.append(
                    "Outside git, nothing shows that the earlier samples are of this code."
                )
            return place, old
    why = f"{folder} has no earlier result"
    if found:
        _, newest = found[0]
        why = f"The newest result in {folder} is of another {_difference(newest.metadata, now)}"
    warnings.append(f"{why}, so --rerun measures everything, into a new file.")
    return None


def _difference(then: Metadata, now: Metadata) -> str | None:
    """The nightly script records only the commit, and a board is known only once it is measured."""
    unknown = {"board"} if then.format_version else {*now.traits}
    for what in {**then.traits, **now.traits}:
        values = {then.traits.get(what), now.traits.get(what)}
        if what in then.mixed or (len(values) > 1 and not (None in values and what in unknown)):
            return what
    return "shard" if then.format_version and then.shard != now.shard else None
