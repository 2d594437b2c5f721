"""What the commands that run the profiler share."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce, wraps
from typing import TYPE_CHECKING, Any

import click

from tenspeed.cli import options

if TYPE_CHECKING:
    from tenspeed.measure.profiler import Profiler

python = click.option(
    "--python", metavar="PATH", help="The Python that has ttnn. By default, `python` on PATH."
)
shape = click.option("--shape", metavar="N,N...", help="Of the tensors; it sets PERF_SHAPE.")
timezone = click.option(
    "--timezone", default="UTC", metavar="ZONE", help="Of stamps: UTC, Asia/Kolkata, +05:30."
)
_PROFILER_OPTIONS = [
    python,
    click.option(
        "--op-support-count",
        type=click.IntRange(1, 10**8),
        metavar="N",
        help="Ops that the card's buffer holds at first. It grows if markers are dropped.",
    ),
    click.option(
        "-a",
        "--device-analysis-types",
        "analysis_types",
        multiple=True,
        metavar="TYPE",
        help="Passed on to the profiler. Repeatable.",
    ),
    click.option(
        "--counters",
        multiple=True,
        metavar="GROUP",
        help="Hardware counters to capture: fpu, pack, unpack, l1_0, instrn, all.",
    ),
    click.option(
        "--op-info-cache",
        is_flag=True,
        help="Describe an op only at its first call: a smaller capture, but stale shapes.",
    ),
]
_PROFILER_FIELDS = "op_support_count", "analysis_types", "counters", "op_info_cache"


class _Seconds(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        return seconds if seconds > 0 else self.fail("nan is no time.", param, ctx)


def timeout(default: int | None, what: str) -> options.Decorator:
    kind, help = _Seconds(0, 1_000_000_000, min_open=True), f"The limit for {what}."
    return click.option(
        "--timeout", type=kind, default=default, show_default=True, metavar="SECONDS", help=help
    )


def cards(command: Callable[..., Any]) -> Callable[..., Any]:
    card = click.option(
        "--card",
        "cards",
        multiple=True,
        metavar="ADDRESS",
        help="By PCI address. Several work at once.",
    )
    reset = click.option(
        "--reset-after-hang", "reset", is_flag=True, help="Reset that card, with tt-smi."
    )
    return card(reset(command))


def repeat(default: int, help: str) -> options.Decorator:
    kind = click.IntRange(1, 10_000)
    return click.option(
        "--repeat", type=kind, default=default, show_default=True, metavar="N", help=help
    )


@contextmanager
def interruptible() -> Iterator[None]:
    """A signal unwinds, as Ctrl-C does: that ends what we started, and puts things back."""

    def leave(number: int, _: object) -> None:
        for each in before:  # a second one must not cut that short
            signal.signal(each, lambda *_: None)
        sys.exit(128 + number)

    # Under nohup, SIGHUP stays ignored. Schedulers send the last three as a limit nears.
    others = signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU
    endings = [signal.SIGINT, signal.SIGTERM]
    endings += [number for number in others if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, leave) for number in endings}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def profiler_of(flags: dict[str, Any]) -> "Profiler":
    from tenspeed.measure.machine import software
    from tenspeed.measure.profiler import Profiler
    from tenspeed.output.terminal import note

    own = {name: flags[name] for name in _PROFILER_FIELDS}
    return Profiler(software(flags["python"]), **own, say=note)


def with_profiler(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the profiler's flags, and gives the command a `profiler` in their place."""

    @wraps(command)
    def run(**flags: Any) -> None:
        profiler = profiler_of(flags)
        for name in ("python", *_PROFILER_FIELDS):
            del flags[name]
        with interruptible():
            command(profiler=profiler, **flags)

    return reduce(lambda wrapped, option: option(wrapped), reversed(_PROFILER_OPTIONS), run)
