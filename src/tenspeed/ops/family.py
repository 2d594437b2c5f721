"""The kinds of work that ops do."""

from enum import Enum


class Family(Enum):
    MATMUL = "matmul"
    CONV = "conv"
    ATTENTION = "attention"
    NORM = "norm"
    SOFTMAX = "softmax"
    REDUCTION = "reduction"  # scans too
    SAMPLING = "sampling"  # choosing and sorting, an expert router's included; random numbers
    POOL = "pool"  # resampling too
    ELEMENTWISE = "elementwise"
    EMBEDDING = "embedding"
    FFT = "fft"
    COLLECTIVE = "collective"  # between chips, or between a chip and a host
    LAYOUT = "layout"  # the same values in another shape, order or type
    MOVEMENT = "movement"  # the same tensor in another place
    HALO = "halo"
    CACHE = "cache"
    HOST = "host"
    OTHER = "other"

    __hash__ = object.__hash__  # Enum's own runs in Python, and families are looked up for every op

    @property
    def category(self) -> str:
        """tt-perf-report's: Compute, CCL, TM, DM, Host or Other."""
        return _CATEGORIES.get(self, "Compute")


_CATEGORIES = {
    Family.COLLECTIVE: "CCL",
    Family.LAYOUT: "TM",
    Family.MOVEMENT: "DM",
    Family.HALO: "DM",
    Family.CACHE: "DM",
    Family.HOST: "Host",
    Family.OTHER: "Other",
}
