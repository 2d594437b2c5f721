"""Rules about several chips."""

from collections.abc import Iterator

from tenspeed.cost.tuned import LAUNCH_NS
from tenspeed.explain.findings.model import NEAR_TUNED, Claim, Site
from tenspeed.units import duration, percent

_UNEVEN = 1.1  # chips that do equal work differ by a few per cent


def _uneven_ns(site: Site) -> float:
    """What the slowest chip would gain if the chips shared the work evenly."""
    slowest = site.kernel_ns
    uneven = slowest > _UNEVEN * site.chip_min_ns + LAUNCH_NS and site.family != "collective"
    return slowest - site.chip_mean_ns if uneven else 0


def chip_imbalance(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if saving := _uneven_ns(site):
            change = (
                "Give each chip an equal share of the work (the mesh_mapper, heads or experts); if "
                "one chip is slower in every op, check its clock and cooling."
            )
            if site.work.config.get("is_balanced") is False and site.work.config.get("is_causal"):
                change = (
                    "Causal ring attention gives the later chips more keys: pass is_balanced=True, "
                    "with the sequence in its zigzag order."
                )
            evidence = (
                f"ID {site.ids[0]} takes {duration(site.kernel_ns)} on its slowest chip and "
                f"{duration(site.chip_min_ns)} on its fastest, so the others wait."
            )
            yield Claim("Imbalance between chips", [site], saving, evidence, change)


def collective_wait(sites: list[Site]) -> Iterator[Claim]:
    """The last chip to arrive waits for nobody, so its time is the transfer."""
    lead_ns = 0.0  # of the mean chip over the slowest, since the chips last met
    for site in sites:
        if site.family != "collective":
            lead_ns += site.kernel_ns - site.chip_mean_ns
            continue
        wait = site.chip_mean_ns - site.chip_min_ns
        if site.kernel_ns > NEAR_TUNED * site.chip_min_ns + LAUNCH_NS:
            # The wait for an uneven op before it is that op's saving, and cannot be had twice.
            yield Claim(
                "Waiting inside a collective",
                [site],
                wait,
                f"In ID {site.ids[0]} the transfer takes {duration(site.chip_min_ns)}, and chips "
                f"wait a further {duration(wait)} on average for the last to arrive.",
                "Have the chips arrive together: even out the work before it, and if the run is "
                "eager, use ttnn.execute_trace, so that the host does not reach them one by one.",
                counted_ns=min(wait, lead_ns),
            )
        lead_ns = 0


def slow_collective(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        link_ns = site.floor.times_ns.get("Ethernet")
        if link_ns and site.family == "collective" and site.excess_ns:
            ring = site.work.config.get("topology") == "ring"
            yield Claim(
                "Collectives well under the links' rate",
                [site],
                site.excess_ns,
                f"{site.timing}: {percent(100 * link_ns / site.kernel_ns)} of the links' rate.",
                "Tune num_workers_per_link and chunks_per_sync, and raise num_links"
                + ("" if ring else " or use ttnn.Topology.Ring")
                + " if the mesh allows.",
                by_op=False,
            )
