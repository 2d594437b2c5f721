"""Damage to a plan that leaves it plausible, so that it gets past the reader's first checks."""

import ast
import json
import re

NUMBERS = -1, 0, 0, 1, 1, 2, 3, 7, 33, 1023, 1024, 2**31 - 1, 2**31, 2**44 - 1, 2**63, 10**400
INJECTED = "INJECTED"  # a variable of this name in generated Python came from a plan's text
TEXTS = (
    *("", " ", "\0", "\ud800", "²٣", "(" * 500, "x" * 3000, "9" * 5000, "<b>[red]\x1b[2J", "L1"),
    *(f'"""\n{INJECTED}\n"""', f"'\n{INJECTED} #\\", f"\r{INJECTED}", "/", "start", "stop"),
)
OTHERS = None, True, 1.5, float("nan"), float("inf"), [], [[]], [None], {}, {"": {}}
EXPRESSIONS = (
    *("None", "True", "0", "-1", "1", "33", "1.5", "1e999", "1j", "b''", "...", "[]", "()", "[0]"),
    *("[[]]", "[1, 0]", "[32] * 9", "'x'", "device", "dict()", "slice()", "ttnn.a", "ttnn.A()"),
    *("unknown('a')", "unknown(1)", "array('x', [2], 'int8')", "float('nan')", str(10**18)),
    *(str(10**400), "0x" + "f" * 5000, "[" * 90 + "]" * 90, INJECTED, repr(TEXTS[10])),
    *("ttnn.CoreCoord(0, 0)", "ttnn.L1_MEMORY_CONFIG", "ttnn.ROW_MAJOR_LAYOUT", "ttnn.int32"),
)


def damaged_text(text, rng):
    """One number, word or bracket of it is changed."""
    tokens = [*re.finditer(rng.choice([r"\d+", r"\d+", r"\w+", r"[^\w ]"]), text)]
    if not tokens or rng.random() < 0.15:
        return rng.choice(TEXTS)
    token = rng.choice(tokens)
    new = rng.choice(
        [rng.choice(NUMBERS), rng.choice(NUMBERS), rng.choice(TEXTS), "", tokens[0][0]]
    )
    return f"{text[: token.start()]}{new}{text[token.end() :]}"


def damaged_code(text, rng):
    """Still Python, with another expression in place of one of its own."""
    try:
        nodes = [one for one in ast.walk(ast.parse(text)) if isinstance(one, ast.expr)]
        node, other = rng.choice(nodes), rng.choice(nodes)
    except (SyntaxError, ValueError, IndexError):
        return text
    new = rng.choice([*EXPRESSIONS, *[text[other.col_offset : other.end_col_offset]] * 8])
    return f"{text[: node.col_offset]}{new}{text[node.end_col_offset :]}"


def damaged_value(value, rng):
    """One value at any depth is changed, most often to another of its type."""
    if rng.random() < 0.04:
        return rng.choice([*OTHERS, *NUMBERS[:3], "a"])
    if isinstance(value, dict) and value:
        key = rng.choice([*value])
        return value | {key: damaged_value(value[key], rng)}
    if isinstance(value, list) and value:
        at = rng.randrange(len(value))
        new = rng.choice([[], [value[at]] * 2, *[[damaged_value(value[at], rng)]] * 8])
        return [*value[:at], *new, *value[at + 1 :]]
    if isinstance(value, str):
        is_code = value.startswith(("ttnn.", "tensor(", "dict(")) and rng.random() < 0.8
        return damaged_code(value, rng) if is_code else damaged_text(value, rng)
    return rng.choice([*NUMBERS, None])


def damaged_plan(text, rng):
    """Records are changed, lost, doubled, moved or added, and the file may be cut."""
    header, *records = map(json.loads, text.splitlines())
    for _ in range(rng.choice([1, 1, 2, 4])):
        # By kind, or nearly all the damage would go to the commonest records.
        kind = rng.choice([*sorted({one[0] for one in records}), *["code", "program"] * 5])
        at = rng.choice([n for n, one in enumerate(records) if one[0] == kind] or [0])
        anywhere, how = rng.randrange(len(records)), rng.randrange(24)
        if how == 0:
            header = damaged_value(header, rng)
        elif how == 1:
            del records[at]
        elif how == 2:
            records = [one for one in records if one[0] != kind] or records
        elif how == 3:
            records.insert(anywhere, records[at])
        elif how == 4:
            records.insert(anywhere, records.pop(at))
        elif how == 5:
            records.insert(anywhere, rng.choice(EXTRA_RECORDS))
        elif how == 6:  # a trace that replays itself
            records[anywhere:anywhere] = [["replay", 0], ["capture", None], ["replay", 0]]
            records.insert(rng.randint(0, anywhere), ["capture", 0])
        elif isinstance(values := damaged_value(records[at][1:], rng), list):
            records[at] = [records[at][0], *values]
    text = "".join(json.dumps(one) + "\n" for one in (header, *records))
    return text[: rng.randrange(64, len(text))] if rng.random() < 0.03 else text


EXTRA_RECORDS = (
    *(["capture", 0], ["replay", 9], ["test"], ["threads"], ["call"], ["end", True]),
    *(["signpost", title] for title in ("start", "stop", "", "a_END")),
    *(["failure", kind, "Out of Memory: L1 buffer", 0] for kind in ("refusal", "assertion", "new")),
    *(["read", None, "", ""], ["write", 0, "", ""], ["free", 1], ["later kind"]),
)
