"""Matching the names of tests, testbeds and workloads."""

from collections.abc import Sequence
from fnmatch import fnmatchcase


def among(name: str, patterns: Sequence[str]) -> bool:
    """No patterns match any name. Only `*` is special, since a test's name may hold brackets."""
    return not patterns or any(
        fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]")) for pattern in patterns
    )
