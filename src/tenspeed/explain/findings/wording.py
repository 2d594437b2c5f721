"""The parts of a cause's evidence that tell of times. Each is a `Figure`."""

from collections.abc import Sequence

from tenspeed.cost.tuned import floor_is_near
from tenspeed.explain.findings.cause import Cause, Timed
from tenspeed.units import duration, estimate, percent


def timing(ops: Sequence[Timed]) -> str:
    """ID 7 (32x4096x4096) takes 400 µs against a floor of 118 µs"""
    site = ops[0].site
    verb = "takes" if len(site.ids) == 1 else "and its repeats average"
    if not ops[0].measured:
        verb = "is estimated at" if len(site.ids) == 1 else "and its repeats are estimated at"
    floor = ""
    if site.floor.ns and floor_is_near(site.floor.ns, site.tuned_ns):
        floor = f" against a floor of {duration(site.floor.ns)}"
    elif site.tuned and site.tuned_ns < ops[0].kernel_ns:
        floor = f" against about {duration(site.tuned_ns)} for a tuned op"
    time = (duration if ops[0].measured else estimate)(ops[0].kernel_ns)
    return f"ID {site.ids[0]} ({site.work.shape}) {verb} {time}{floor}"


def _hedge(ops: Sequence[Timed]) -> str:
    return "" if ops[0].measured else "an estimated "


def total(ops: Sequence[Timed]) -> str:
    return _hedge(ops) + duration(sum(one.left_ns for one in ops))


def dram_use(ops: Sequence[Timed]) -> str:
    return _hedge(ops) + percent(100 * ops[0].site.floor.times_ns["DRAM"] / ops[0].kernel_ns)


def evidence_of(cause: Cause, ops: Sequence[Timed]) -> str:
    return "".join(part if isinstance(part, str) else part(ops) for part in cause.evidence)
