"""Units that differ only by a factor, such as ms and us, so that a series goes on across them."""

import re

_NS = {"ns": 1.0, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9, "min": 6e10, "h": 3.6e12}
_LONG_FORMS = {"nano": "n", "micro": "u", "milli": "m", "minutes?": "min", "hours?|hr": "h"}
_BYTES = {"B": 1.0, "bytes": 1.0, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
_BYTES |= {"KiB": 2.0**10, "MiB": 2.0**20, "GiB": 2.0**30, "TiB": 2.0**40}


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
        time = nanoseconds_in(word)
        names.append("ns" if time else "B" if word in _BYTES else word)
        size *= (time or _BYTES.get(word, 1)) ** (-1 if n else 1)
    return "/".join(names), size
