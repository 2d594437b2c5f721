"""Other tools' interfaces, as thin adapters.

The names in `__all__` stand in for tt-metal's helpers, and load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenspeed.compat.layer_gate import (
        merge_device_rows,
        print_dict,
        process_measurements,
        split_compile_and_trace,
        verify_value_within_margin,
    )

__all__ = [
    "merge_device_rows",
    "print_dict",
    "process_measurements",
    "split_compile_and_trace",
    "verify_value_within_margin",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'tenspeed.compat' has no attribute {name!r}")
    return getattr(import_module("tenspeed.compat.layer_gate"), name)
