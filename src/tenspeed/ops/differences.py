"""What changed about an op, apart from its time."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tenspeed.ops.attributes import lasting_attributes
from tenspeed.ops.description import Description
from tenspeed.ops.names import lasting_name

_LONGEST_VALUE = 40  # characters of a setting, in a phrase
_MOST_RENAMED = 300  # settings on each side that are compared, each with each
_FIELD = re.compile(r"\b(\w{1,200}) ?= ?(\{[^{}]*\}|[^;()]*)")
_SHOWN_ELSEWHERE = ("math_fidelity", "output_dtype", "memory_layout", "buffer_type")
_TENSOR_FACTS = {"shape": "size_text", "type": "dtype", "layout": "layout", "memory": "memory"}


@dataclass(frozen=True)
class Difference:
    what: str  # name, shape, cores, fidelity, memory, type, layout or configuration
    where: str | None  # the tensor, or the attribute and its field
    before: str
    after: str


def differences(
    before: Description, after: Description, cores: tuple[int | None, int | None]
) -> list[Difference]:
    """A fact that only one side has is a change of the profiler, and not of the op."""
    then, now = dict(_facts(before, cores[0])), dict(_facts(after, cores[1]))
    found = [
        Difference(*fact, value, now[fact])
        for fact, value in then.items()
        if value and now.get(fact) and _plain(value) != _plain(now[fact])
    ]
    if lasting_name(before.name) != lasting_name(after.name):
        found.insert(0, Difference("name", None, before.name, after.name))
    return found


def every_difference(
    before: Description, after: Description, cores: tuple[int | None, int | None]
) -> list[Difference]:
    """For two plans, where a fact that only one side has is a change too, such as a new bias.

    A setting that has only another name is none, as when an argument becomes a keyword.
    """
    then, now = dict(_facts(before, cores[0])), dict(_facts(after, cores[1]))
    gone = {fact: value for fact, value in then.items() if value and not now.get(fact)}
    come = {fact: value for fact, value in now.items() if value and not then.get(fact)}
    newer = [*come][:_MOST_RENAMED]
    for fact, value in [*gone.items()][:_MOST_RENAMED]:
        renamed = [f for f in newer if come.get(f) == value and _is_renaming(fact[1], f[1])]
        if renamed:
            del gone[fact], come[renamed[0]]
    found = differences(before, after, cores)
    found += [Difference(*fact, value, "none") for fact, value in gone.items()]
    found += [Difference(*fact, "none", value) for fact, value in come.items()]
    if found:
        return found
    # What `_facts` cannot take apart, such as a struct with unnamed fields beside named ones.
    old, new = (lasting_attributes(op.attribute_text) for op in (before, after))
    return [
        Difference("configuration", name, text, new[name])
        for name, text in old.items()
        if new.get(name, text) != text
    ]


def comparable_facts(op: Description, cores: int | None) -> dict[str, str]:
    """What `differences` compares, by the words that `phrases` has for each."""
    facts = {_subject(Difference(*fact, "", "")): _plain(v) for fact, v in _facts(op, cores) if v}
    return {"name": lasting_name(op.name)} | facts


def _is_renaming(*names: str | None) -> bool:
    """Whether either is known only by its position, as `argument_1` and `field_3` are."""
    return any(re.match(r"(?:argument|field)_\d", name or "") for name in names)


def _plain(value: str) -> str:
    return {"true": "1", "false": "0"}.get(value, value)


def _facts(op: Description, cores: int | None) -> Iterator[tuple[tuple[str, str | None], str]]:
    yield ("cores", None), str(cores or "")
    yield ("fidelity", None), op.fidelity
    for what, attribute in _TENSOR_FACTS.items():
        for side, tensors in (("input", op.inputs), ("output", op.outputs)):
            for n, tensor in enumerate(tensors):
                yield (what, f"{side} {n}"), getattr(tensor, attribute)
    for name, text in lasting_attributes(op.attribute_text).items():
        fields = _FIELD.findall(text)
        kind = text.partition("(")[0] if fields else text
        seen: Counter[str] = Counter()
        for field, value in [(None, kind), *fields]:
            place = name if field is None else f"{name}.{field}"
            seen[place] += 1
            if (field or name) not in _SHOWN_ELSEWHERE:
                nth = f" ({seen[place]})" if seen[place] > 1 else ""
                yield ("configuration", place + nth), value.strip().replace("std::nullopt", "none")


def phrases(differences: Iterable[Difference]) -> list[str]:
    """Such as 'input 1 type BFLOAT16 -> BFLOAT8_B'; one for the tensors that changed alike."""
    distinct: dict[tuple[str, str, str], Difference] = {}
    for one in differences:
        distinct.setdefault((one.what, one.before, one.after), one)
    return [f"{_subject(one)} {_values(one.before, one.after)}" for one in distinct.values()]


def _subject(difference: Difference) -> str:
    what, where = difference.what, difference.where
    if where is None:
        return what
    return where if what == "configuration" else f"{where} {what}"


def _values(before: str, after: str) -> str:
    """Long values are shown from a little before where they part."""
    same = next((n for n, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), 0)
    start = same - _LONGEST_VALUE // 2 if same >= _LONGEST_VALUE else 0
    lead = "…" if start else ""
    return " -> ".join(lead + text[start : start + _LONGEST_VALUE] for text in (before, after))
