"""JSON that a workload's process wrote."""

import json
from typing import Any

import msgspec


def decoded(text: bytes) -> Any:
    """A file name that is not UTF-8 has a lone surrogate, such as U+DCFF, which becomes `?`."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))
