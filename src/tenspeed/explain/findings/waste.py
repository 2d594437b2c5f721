"""Work on padding. Tiles are 32 x 32, so a tensor of one row is 97% padding."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from tenspeed.cost.matmul import dims
from tenspeed.explain.findings import savings
from tenspeed.explain.findings.cause import Cause, Site
from tenspeed.explain.findings.wording import timing
from tenspeed.hardware import TILE
from tenspeed.ops.family import Family
from tenspeed.units import percent

_TOPIC = "Padding to tiles"
_MOST_USEFUL = 0.6  # of the work; with more, padding is not worth a finding
LONG_LAST_DIMENSIONS = (
    "Keep the last two dimensions long, or multiples of 32; the ops after it gain too."
)


def padding(sites: Sequence[Site]) -> Iterator[Cause]:
    for site in sites:
        # A grouped convolution's floor leaves out the needless work that holds it up.
        dram_is_limit = site.floor.limit == "DRAM" and not site.work.least_flops
        if not site.tunable or site.op.is_decode or dram_is_limit:
            continue
        if site.work.useful_flops:
            yield from _padded_flops(site)
        elif padded := padded_elements(site):
            useful, clause = padded
            saving = partial(savings.unpadded_elements, useful=useful)
            change = site.advice.less_padding or LONG_LAST_DIMENSIONS
            yield Cause(_TOPIC, [site], (timing, f", and {clause}."), change, saving)


def _padded_flops(site: Site) -> Iterator[Cause]:
    useful = (site.work.useful_flops or 0) / (site.work.flops or math.inf)
    if useful > _MOST_USEFUL:
        return
    shape = dims(site.op, padded=True) if site.family is Family.MATMUL else None
    # Each batch goes through the same weights again, for its few rows.
    rereads = bool(shape and shape.batch > 1 and site.op.inputs[1].shape[:2] == (1, 1))
    yield Cause(
        _TOPIC,
        [site],
        (timing, f", and only {percent(100 * useful)} of its FLOP are useful."),
        site.advice.less_padding
        or "Fold the batch into the rows, or choose sizes that are multiples of 32.",
        partial(savings.unpadded_flops, useful=useful, rereads=rereads),
    )


def padded_elements(site: Site) -> tuple[float, str] | None:
    """If much of its largest tensor is padding: the share that is not, and a clause to say so."""
    tensors = [part.tensor for part in (*site.work.reads, *site.work.writes)]
    largest = max(tensors, key=lambda tensor: tensor.elements)
    # One tile of rows is the least that there can be, as in every op of a decode.
    if largest.padded_shape[:3] == (1, 1, TILE) or site.family in (Family.CACHE, Family.COLLECTIVE):
        return None
    # An old file has no logical sizes, but a transpose makes no new elements.
    real = min(math.prod(t.shape) for t in (tensors if site.op.is_transpose else [largest]))
    useful = real / max(1, largest.elements)
    if useful > _MOST_USEFUL:
        return None
    shape = "x".join(map(str, largest.padded_shape))
    return useful, f"{percent(100 - 100 * useful)} of its {shape} tensor is padding"
