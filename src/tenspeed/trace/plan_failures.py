"""What a failure in a plan means, going by its words."""

import re

# In a failure's message or line: words of a check of values, and of a check that needs none.
_OF_VALUES = re.compile(
    r"(?i)pcc|allclose|assert_close|not close|[ar]tol|\bulp|accura|mismatched elements|cosine"
)
_OF_FORM = re.compile(r"\b(?:shape|dtype|layout|memory_config|is_allocated|isinstance|len)\b")


def checks_values(kind: str, message: str, line: str, *, just_read: bool) -> bool:
    """Whether it is a check of accuracy, which must fail in a plan, since nothing is computed.

    It says so, as `assert_with_pcc(a, b)` does. Or it is an assertion with no op between it and
    the read of a tensor (`just_read`), such as `assert passing`.
    """
    if "values for attribute" in message:  # torch's words for a wrong shape
        return False
    if _OF_VALUES.search(message) or (kind == "assertion" and _OF_VALUES.search(line)):
        return kind == "assertion" or message.startswith(("ValueError", "RuntimeError"))
    return kind == "assertion" and just_read and not _OF_FORM.search(line)


def reason_of(refusal: str) -> str:
    """ttnn's words, without the place in its own source."""
    check, _, reason = refusal.partition("\nbacktrace:")[0].partition("\ninfo:\n")
    return " ".join(re.sub(r"TT_\w+ @ \S+:\d+:? ?", "", reason.strip() or check).split())
