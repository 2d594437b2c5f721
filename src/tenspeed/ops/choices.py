"""An op's description, split into what its user chose and what the op has to compute.

Two matmuls of one shape that differ only in `in0_block_w` do the same work in two ways. Two
transposes that differ in `dim` do different work, however alike their shapes are.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from tenspeed.ops.attributes import lasting_attributes, only, present
from tenspeed.ops.description import Description

# Besides these, each attribute is a setting, and each field of one that is a struct.
TYPE, MEMORY, FIDELITY, LAYOUT, CORES = "types", "memory", "math_fidelity", "layouts", "cores"
ACTIVATION = "fused_activation"

# The tensors' own columns and the fidelity's say these again.
_SAID_ELSEWHERE = re.compile(r"(?:\w+_)?(?:dtype|math_fidelity|memory_layout|buffer_type)")
_MEMORY_CONFIG = re.compile(r"mem(?:ory)?_config")
_ACTIVATION = re.compile(r"(?:user_)?fused_activation|(?:post_)?activations?")
_SETS_THE_WORK = re.compile(
    r"(?:^|_)(?:op|type|dims?|axis|axes|causal|window|stride|dilation|pad|padding|kernel_size|"
    r"groups?|starts?|begins?|ends?|steps?|index|idx|offset|pos|scalar|scale|value|shifts?|"
    r"repeats?|transpose_(?:a|b|input|other)|nnz|ring_size|devices|layers|heads|logical|descending|largest|"
    r"sorted|stage|(?<!approx_)(?<!approximate_)mode)(?:_|$)|^[kp]$"
)
_SETS_THE_CORES = re.compile(r"core|grid|shard|links|workers")
_SETS_THE_PRECISION = re.compile(r"^types$|fidelity|approx|fp32|precis|_acc\b|_acc_")
_STRUCT = re.compile(r"(\w+)\((\w+ ?=.*)\)", re.DOTALL)
_MARK = re.compile(r"[][(){};]")
_LONGEST_NAME = 200  # characters, as for an attribute
_FUNCTION = re.compile(r"UnaryOpType::(\w+)")


def settings_of(op: Description) -> dict[str, str]:
    """Every setting by name, those of its tensors first. One that is not set is left out."""
    tensors = (*op.inputs, *op.outputs)
    return {
        MEMORY: _each(tensor.memory for tensor in tensors),
        TYPE: _each(tensor.dtype for tensor in tensors),
        FIDELITY: op.fidelity,
        LAYOUT: _each(tensor.layout for tensor in tensors),
    } | _attribute_settings(op.attribute_text)


def activation(op: Description) -> str | None:
    """One of `settings_of`, for less work."""
    text = only(op.pairs, lambda pair: "activation" in pair)
    return _attribute_settings(text).get(ACTIVATION)


def is_a_choice(op: Description, setting: str) -> bool:
    """Whether the op computes the same with another value. A fused activation counts as one."""
    if setting in (TYPE, MEMORY):  # to change these is all that some ops do
        return not (op.is_typecast if setting == TYPE else op.is_conversion or op.is_copy)
    return setting != LAYOUT and not _SETS_THE_WORK.search(setting)


def sets_the_cores(setting: str) -> bool:
    return bool(_SETS_THE_CORES.search(setting))


def sets_the_precision(setting: str) -> bool:
    return bool(_SETS_THE_PRECISION.search(setting))


def _each(values: Iterable[str]) -> str:
    """Of the inputs and then the outputs; once, if they agree."""
    listed = list(values)
    return listed[0] if len(set(listed)) == 1 else ", ".join(listed)


@lru_cache(maxsize=4096)
def _attribute_settings(text: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    for attribute, whole in lasting_attributes(text).items():
        # The tensors say where the output is. The shards' shape follows from the cores.
        if _MEMORY_CONFIG.search(attribute):
            continue
        for name, value in _fields(attribute, whole):
            if not present(value) or value == "{}" or _SAID_ELSEWHERE.fullmatch(name):
                continue
            if _ACTIVATION.fullmatch(name):  # a matmul has it twice, in two spellings
                settings[ACTIVATION] = "+".join(_FUNCTION.findall(value)) or value
            else:
                settings[f"{attribute}.{name}" if name in settings else name] = value
    return settings


def _fields(attribute: str, value: str) -> Iterator[tuple[str, str]]:
    """`config` and `C(a=1;b=D(c=2;d=3))` give config: C, a: 1, and b: D(c=2;d=3)."""
    struct = None if _ACTIVATION.fullmatch(attribute) else _STRUCT.fullmatch(value)
    if not struct or _SETS_THE_WORK.search(attribute):
        yield attribute, value
        return
    yield attribute, struct[1]
    body, depth, start = f"{struct[2]};", 0, 0
    for mark in _MARK.finditer(body):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if mark[0] == ";" and depth == 0:
            name, _, field = body[start : mark.start()].partition("=")
            yield name.strip().rstrip("_")[:_LONGEST_NAME], field.strip()
            start = mark.end()
    if rest := body[start:-1]:  # its brackets do not balance
        yield attribute, f"{struct[1]} {rest}"
