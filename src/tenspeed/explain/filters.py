"""`--filter`: from `kernel_ns>10us` or `attr:in0_block_w=1` to a test of ops."""

import operator
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl
from polars import col

from tenspeed.errors import TenspeedError
from tenspeed.explain.fields import Form, OpField, every_key
from tenspeed.explain.groups import time_of
from tenspeed.explain.keys import ATTR, field_of, form_of

_SIGNS = {">": operator.gt, "<": operator.lt, ">=": operator.ge, "<=": operator.le}
_FILTER = re.compile(r"([^=<>!]*)(>=|<=|!=|==|[=<>])(.*)", re.DOTALL)
_AMOUNT = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,3})?)\s*([a-zµμ%]{0,3})", re.I)
_TIMES = {"ns": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9}
_SIZES = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_UNITS: dict[Form, Mapping[str, float]] = {
    Form.DURATION: _TIMES,
    Form.ESTIMATE: _TIMES,
    Form.BYTES: _SIZES,
    Form.PERCENT: {"%": 1},
}
_MULTIPLES = {"k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_REGEX_SYMBOL = re.compile(r"[][\\.+?()|{}^$]")  # re.escape also escapes what polars then rejects
_TRUTHS = ("0", "false"), ("1", "true")  # ttnn prints a flag either way, by op and by release
_FLOAT32_ERROR = 1e-7  # relative: a setting of 1e-5 may be printed as 9.99999975e-06
_LONGEST_FILTER = 1000  # characters; polars cannot compile a pattern of any length
_LINE_NUMBER = re.compile(r":\d+$")


@dataclass(frozen=True)
class OpFilter:
    text: str  # as typed
    key: str
    sign: str
    value: str


def parse_filters(filters: Sequence[str]) -> list[OpFilter]:
    """Text with no key is looked for in the op's name, which may itself have a `<`."""
    parsed = []
    for text in filters:
        if len(text) > _LONGEST_FILTER:
            raise TenspeedError(
                f"--filter {text[:40]}…: it is over {_LONGEST_FILTER:,} characters. Shorten it, "
                "with * for any text."
            )
        found = _FILTER.fullmatch(text)
        key, sign, value = (part.strip() for part in found.groups()) if found else ("", "", "")
        if "=" in sign or field_of(key) or _AMOUNT.fullmatch(value):
            parsed.append(OpFilter(text, _meant_key(text, key, value), sign, value))
        else:
            parsed.append(OpFilter(text, "op", "=", text))
    return parsed


def _meant_key(text: str, key: str, value: str) -> str:
    """`flops>50%` is about `flops_percent`, as `--sort flops` is. `flops>2G` is about the count."""
    share, amount = f"{key.lower()}_percent", _AMOUNT.fullmatch(value)
    if not amount or share not in every_key():
        return key
    if not amount[2] and 0 < float(amount[1]) <= 100:
        raise TenspeedError(f"--filter {text}: for the percentage, write {text}%.")
    return share if amount[2] == "%" else key


def matching(ops: pl.DataFrame, filters: Sequence[OpFilter]) -> pl.Expr:
    """An op must pass them all, but several `=` on one key are alternatives.

    `ops` has their keys' columns.
    """
    every, alternatives = [pl.lit(True)], defaultdict(list)
    for one in filters:
        field = field_of(one.key)
        assert field
        values = ops[time_of(ops) if one.key.lower() == "time" else field.name]
        if one.sign in _SIGNS:
            every.append(_compared(one, field, values))
        elif one.sign == "!=":
            every.append(~_equal(one, field, values).fill_null(False))
        else:
            alternatives[values.name].append(_equal(one, field, values))
    return pl.all_horizontal(*every, *map(pl.any_horizontal, alternatives.values()))


def _compared(one: OpFilter, field: OpField, values: pl.Series) -> pl.Expr:
    """Of text, such as a setting that is a number in some ops only, the numbers are compared."""
    numbers = col(values.name)
    if not values.dtype.is_numeric():
        numbers = numbers.cast(pl.String).str.strip_prefix("layer ").cast(pl.Float64, strict=False)
        if values.count() and not values.to_frame().select(numbers.count()).item():
            raise TenspeedError(f"--filter {one.text}: {one.key} is no number. Use {one.key}=TEXT.")
    test: pl.Expr = _SIGNS[one.sign](numbers, _amount(one, form_of(field, values)))
    return test


def _equal(one: OpFilter, field: OpField, values: pl.Series) -> pl.Expr:
    is_number, is_setting = values.dtype.is_numeric(), field.name.startswith(ATTR)
    text = col(values.name).cast(pl.String)
    spellings = next((pair for pair in _TRUTHS if one.value.lower() in pair), None)
    if spellings and (values.dtype == pl.Boolean or (is_setting and not values.dtype.is_float())):
        return text.str.to_lowercase().is_in(spellings)
    may_be_text = is_setting or field.match_whole or "*" in one.value
    if is_number and (_AMOUNT.fullmatch(one.value) or not may_be_text):
        amount = _amount(one, form_of(field, values))
        error = _FLOAT32_ERROR * abs(amount) if values.dtype.is_float() else 0
        return col(values.name).is_between(amount - error, amount + error)
    regex = ".*".join(_REGEX_SYMBOL.sub(r"\\\g<0>", part) for part in one.value.split("*"))
    is_digits = one.value.isdecimal() and is_setting  # 4 leaves out 64
    if field.match_whole or is_number or is_digits:
        regex = f"^(layer )?{regex}$"  # layer=3 finds "layer 3"
    elif _LINE_NUMBER.search(one.value) and field.name == "source":
        regex += r"\b"  # model.py:12 leaves out model.py:120
    return text.str.contains(f"(?i){regex}")


def _amount(one: OpFilter, form: Form) -> float:
    """With no unit it is in the JSON's: nanoseconds, bytes or percent."""
    units = _UNITS.get(form, _MULTIPLES)
    scales = {"": 1} | {unit.lower(): scale for unit, scale in units.items()}
    found = _AMOUNT.fullmatch(one.value)
    if not found or found[2].lower() not in scales:
        names = ", ".join(unit for unit in units if unit.isascii())
        raise TenspeedError(f"--filter {one.text}: give a number, which may end in {names}.")
    return float(f"{float(found[1]) * scales[found[2].lower()]:.15g}")  # so that 1.1us is 1100
