"""How the tables' gaps, which are the ops', make up the total's, which are one chip's."""

from tenspeed.explain.report import Report
from tenspeed.output.terminal import paragraph
from tenspeed.units import duration

_WORTH_SAYING = 0.01  # of the larger sum; clocks and rounding account for less


def gaps_note(report: Report) -> list[str]:
    """Nothing, where the two agree."""
    elapsed = report.elapsed
    if elapsed is None or report.filters:
        return []
    listed_ns = int(report.in_scope["gap_ns"].sum())
    least_ns = _WORTH_SAYING * max(listed_ns, elapsed.gaps_ns)
    if abs(listed_ns - elapsed.gaps_ns) <= least_ns:
        return []
    unlisted_ns = elapsed.gaps_ns + elapsed.host_ns - listed_ns
    if report.trace.devices == 1:
        more, less = "that only the cycle counts show", "that the cycle counts do not show"
    else:
        more, less = f"that chip {elapsed.chip} waits for other chips", "on other chips"
    terms = [f"{duration(listed_ns)} here"]
    if elapsed.host_ns > least_ns:
        terms.append(f"less {duration(elapsed.host_ns)} of host ops")
    if unlisted_ns > least_ns:
        terms.append(f"plus {duration(unlisted_ns)} {more}")
    elif unlisted_ns < -least_ns:
        terms.append(f"less {duration(-unlisted_ns)} {less}")
    return paragraph(f"Gaps: {', '.join(terms)}, make the {duration(elapsed.gaps_ns)} above.")
