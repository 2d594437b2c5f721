"""Units that differ only by a factor, such as ms and us, so that a series goes on across them."""

import re

_NS = {"ns": 1.0, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9, "min": 6e10, "h": 3.6e12}
_LONG_FORMS = {"nano": "n", "micro": "u", "milli": "m", "minutes?": "min", "hours?|hr": "h"}
_PREFIXES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_SIZES = {"bytes": ("B", 1.0)} | {
    prefix + base: (base, factor)
    for base in ("B", "Hz", "FLOPS", "FLOPs", "FLOP")
    for prefix, factor in _PREFIXES.items()
}


def nanoseconds_in(word: str) -> float | None:
    """1e6 for `ms`, `msec` and `milliseconds`; None if it is no unit of time."""
    word = word.strip().lower()
    for long, short in _LONG_FORMS.items():
        word = re.sub(f"^(?:{long})", short, word)
    return _NS.get(re.sub("sec(?:ond)?s?$", "s", word))


def base_of(unit: str) -> tuple[str, float]:
    """The unit in nanoseconds and bytes, and its size in those: `ops/ms` is 1e-6 of `ops/ns`."""
    names, size = [], 1.0
    for n, word in enumerate(re.split(r"\s*/\s*|\s+per\s+", unit)):
        base, factor = (
            ("ns", time) if (time := nanoseconds_in(word)) else _SIZES.get(word, (word, 1))
        )
        names.append(base)
        size *= factor ** (-1 if n else 1)
    return "/".join(names), size
