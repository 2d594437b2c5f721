"""Guessing from a unit or a name whether a higher value is better."""

import re

from tenspeed.history.scales import nanoseconds_in

_PER = re.compile(r"(?:/ ?|\bper )(\w+)")
_SENSE = re.compile(
    r"\b(?:(?:error|miss|failure) rate|\w*time|latency|duration|ttft|[nµum]?s|secs?|seconds|cycles"
    r"|(?P<higher>throughput|bandwidth|rate|speedup|accuracy|pcc|top ?[15]|tsu|[kmg]?hz|[fqir]ps"
    r"|[kmgt]?(?:bps|flops)))\b"
)


def higher_is_better(*names: str) -> bool:
    """The first name with a known word decides, by its last such word.

    So `runtime_throughput` is higher-is-better, and `throughput_latency` is not.
    """
    for name in names:
        words = re.sub("[_-]", " ", name.lower())
        if any(map(nanoseconds_in, _PER.findall(words))):  # more of anything in a given time
            return True
        if telling := [*_SENSE.finditer(words)]:
            return bool(telling[-1]["higher"])
    return False
