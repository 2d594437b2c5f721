"""The ATTRIBUTES cell: a printed dict whose values are printed C++ structs."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

# Values nest, hold semicolons and need not balance, so only the quoted keys mark the pairs.
_KEY = re.compile(r"(?:^\{|[;,]) ?'(\w{1,200})': ?")
_BEFORE_KEY = re.compile(r"; '(?=\w+':)", re.ASCII)  # the usual spelling, which is quick to find
_one_copy = lru_cache(maxsize=16384)(str)
_ABSENT = {"", "std::nullopt", "nullopt", "None"}
_BRACKET_OR_END = re.compile(r"[][(){};,]")
_TYPE_NAME = re.compile(r"^[A-Za-z_:]+(?=[({[])")
_ITEM = re.compile(r"[^][(){};,\s]+")
_MOST_DIGITS = 18  # so that a number fits in 64 bits
# What differs between two calls of one op: the DEV_<n> of a tensor, addresses, the state of the
# allocator, and the position that a decode step has reached.
INCIDENTAL = (
    r"DEV_\d+_|0x[0-9a-f]{6,}|address=\d+"
    r"|'(?:pre_op_l1_allocation_size_bytes|seed|cur_pos|update_idxs?|token_idx)': '[^']*'"
)


def parse_attributes(text: str) -> dict[str, str]:
    """The pairs in order. Old files end some keys in an underscore, which is dropped."""
    parts = _KEY.split(text.removesuffix("}"))
    return {
        key.rstrip("_"): _unquoted(value)
        for key, value in zip(parts[1::2], parts[2::2], strict=True)
    }


def pairs_of(text: str) -> tuple[str, ...]:
    """The cell in pieces. Distinct ops have most pieces in common, and share one copy of each."""
    return tuple(map(_one_copy, _BEFORE_KEY.split(text)))


def joined(pairs: Iterable[str]) -> str:
    return "; '".join(pairs)


def only(pairs: Sequence[str], wanted: Callable[[str], bool]) -> str:
    """A cell of the pieces that are wanted; empty if there was no pair to choose."""
    if len(pairs) == 1 and not _KEY.search(pairs[0]):
        return ""
    opening, closing = "{'" * (not wanted(pairs[0])), "}" * (not wanted(pairs[-1]))
    return opening + joined(filter(wanted, pairs)) + closing


def lookup(attributes: dict[str, str], name: str) -> str | None:
    """The attribute of that name, or else the first such field inside one."""
    if value := present(attributes.get(name)):
        return value
    for text in attributes.values():
        if name in text and (value := field(text, name)):
            return value
    return None


def _unquoted(value: str) -> str:
    return value[1:].removesuffix(value[0]) if value[:1] in ("'", '"') else value


def present(value: str | None) -> str | None:
    return None if value is None or value in _ABSENT else value


@lru_cache(maxsize=4096)
def field(text: str, name: str) -> str | None:
    """The value of the first `name=...` in a printed struct, at any depth."""
    found = re.search(rf"\b{name}_? ?= ?", text)
    if not found:
        return None
    depth, end = 0, len(text)
    for mark in _BRACKET_OR_END.finditer(text, found.end()):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth < 0 or (depth == 0 and mark[0] in ";,"):
            end = mark.start()
            break
    return present(text[found.end() : end].strip())


def lasting_attributes(text: str) -> dict[str, str]:
    """`parse_attributes`, without what is `INCIDENTAL`."""
    return {
        name: re.sub(INCIDENTAL, "", value)
        for name, value in parse_attributes(text).items()
        if not re.fullmatch(INCIDENTAL, f"'{name}': ''")
    }


# These three raise ValueError for a value of another type, which a later ttnn may print.


def integer(text: str | None) -> int | None:
    """A size or a count, so never negative."""
    if text is not None and not (text.isdecimal() and len(text) <= _MOST_DIGITS):
        raise ValueError(text)
    return None if text is None else int(text)


def integers(text: str | None) -> list[int]:
    """Sizes or counts: 3 and 5, from `(3; 5)`, `{3, 5}` or `Shape([3, 5])`."""
    items = _ITEM.findall(_TYPE_NAME.sub("", text or ""))
    return [integer(item) or 0 for item in items]


def flag(text: str | None) -> bool | None:
    if text is not None and text.lower() not in ("true", "1", "false", "0"):
        raise ValueError(text)
    return None if text is None else text.lower() in ("true", "1")
