"""What kind of op a test measures, going by its name, since results record nothing else."""

import re

# The first family that matches the whole name, less `test_` and a final `_bw` or `_`.
_FAMILIES = {
    "Activation": r".*(elu|glu|sigmoid|shrink|swish|mish).*|hardtanh|silu|soft.+|threshold",
    "Trigonometric": r"a?(sin|cos|tan)h?|atan2|deg2rad|rad2deg|hypot",
    "Logical and bitwise": r"(logical|bitwise)_.+",
    "Exponential and power": r"exp.*|log.*|ldexp|xlogy|r?pow|r?sqrt|cbrt|square",
    "Special function": r"erf.*|.*gamma.*|i[01]",
    "Comparison": r"(eq|ne|[gl][et])z?|is(close|finite|nan|.*inf)|m(ax|in)imum|where|heaviside",
    "Reduction": r"(arg)?(max|min)|mean|(cum)?(sum|prod)|(std|var)(_hw)?",
    "Rounding": r"(ceil|floor|round|trunc|frac|clamp|clip)(_binary)?",
    "Complex": r"complex.*|angle|conj|polar|real|imag",
    "Arithmetic": r"(add|r?sub|mul|r?div|sign).*|abs|neg|reciprocal|fmod|remainder|mac|lerp"
    r"|squared_difference|nextafter",
    "Data movement": r"assign|identity|fill.*|tri[lu]",
    "Other": r"(?s).*",
}
_SUFFIXES = {"Backward": "_bw", "In-place": "_"}
NAMES = [*_SUFFIXES, "Model", *_FAMILIES]


def categories(test: str, workload: str) -> list[str]:
    """All that it is in. It is grouped under the first."""
    if workload:
        return ["Model"]
    op = re.sub(r"^test_|_bw$|_$", "", test)
    family = next(name for name, pattern in _FAMILIES.items() if re.fullmatch(pattern, op))
    return [*(name for name, suffix in _SUFFIXES.items() if test.endswith(suffix)), family]
