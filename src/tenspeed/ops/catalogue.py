"""What kind of op a name is: looked up in `listed`, or else guessed from its words."""

import re
from dataclasses import dataclass
from functools import lru_cache

from tenspeed.ops import listed
from tenspeed.ops.family import Family
from tenspeed.ops.names import HOST_MARKER, lasting_name, words_of


@dataclass(frozen=True)
class OpKind:
    family: Family
    category: str  # tt-perf-report's
    usual: bool  # its tensors are those that its family's cost model expects
    listed_as: str | None  # its name in `listed`; None if all this was guessed
    capacities: bool = False  # as in `listed.CAPACITIES`
    read_in_part: bool = False  # as in `listed.READ_IN_PART`


# For an op that is not listed, such as a later ttnn's, the first pattern in its words wins.
# Compute comes before collectives, because an op that fuses both is compute.
_GUESSES = (
    (Family.MATMUL, r"mat ?mul\w*|linear|bmm|gemm|addmm|ffn"),
    (Family.CONV, r"conv(?:olution)?"),
    (Family.ATTENTION, r"sdpa|attention|attn|mla|flash"),
    (Family.NORM, r"\w*norm|rms"),
    (Family.SOFTMAX, r"(?:log)?soft ?max"),
    (Family.REDUCTION, r"post combine"),
    (
        Family.COLLECTIVE,
        r"all (?:gather|reduce|broadcast|to all)|reduce (?:scatter|to (?:root|one|all))"
        r"|^broadcast|send|recv|dispatch|combine|point to point|slice reshard"
        r"|neighbor pad|ccl|fabric|barrier",
    ),
    (Family.HALO, r"halo"),
    (Family.CACHE, r"cache|kvcache"),
    (Family.EMBEDDING, r"^embeddings?"),
    (Family.ELEMENTWISE, r"rotary|rope|rotate half|^where|^ternary"),
    (Family.POOL, r"\w*pool|up ?sample|down ?sample|grid sample|interpolate"),
    (Family.SAMPLING, r"sampling|top ?k|sort|moe|rand\w*|uniform|bernoulli|dropout"),
    (
        Family.REDUCTION,
        r"reduce|reduction|arg ?(?:max|min)|\w*sum|\w*prod|mean|accumulation|bincount"
        r"|int img|scan|ema",
    ),
    (Family.FFT, r"i?fft"),
    (
        Family.LAYOUT,
        r"(?:un|re)?tilize|reshape|view|permute|transpose|concat\w*|split|slice|\w*pad(?:ded)?"
        r"|heads?|repeat|fold|typecast|(?:un)?squeeze|expand|roll|flip|gather|scatter|index\w*"
        r"|fill|full|convert|partition|layout|stack|chunk|shuffle",
    ),
    (Family.MOVEMENT, r"(?:re)?shard(?:ed)?|interleaved|move|copy|clone|assign|prefetch\w*"),
    (
        Family.ELEMENTWISE,
        r"unary|binary|eltwise|elementwise|bcast|add|sub|mul|div|exp|log|pow|sqrt|tanh|sigmoid"
        r"|\w*[eig]lu|plus|clamp|abs|backward|loss|adamw?|sgd|moreh",
    ),
)
_GUESSED_UNUSUAL = re.compile(r"\b(?:backward|conv [13]d|ffn)\b")
_GUESSED_CAPACITIES = re.compile(r"\b(?:routed|experts?)\b|\bmo ?e\b.*\b(?:ffn|mlp|compute|swi)")
# tt-perf-report files these two element-wise ops elsewhere, and scripts match on that.
_CATEGORY_BY_FIRST_WORD = {"where": "DM", "ternary": "TM"}


def _key(name: str) -> str:
    """Equal for `Generic` and `GenericOpDeviceOperation`, and for an op and its inner adapter."""
    return lasting_name(name).removesuffix("op").removesuffix("descriptoradapter")


_LISTED = {
    _key(name): (family, table is listed.USUAL, name)
    for table in (listed.USUAL, listed.UNUSUAL)
    for family, names in table.items()
    for name in names.split()
}


@lru_cache(maxsize=4096)
def kind_of(name: str) -> OpKind:
    if HOST_MARKER in name:
        return OpKind(Family.HOST, Family.HOST.category, False, None)
    words = words_of(name)
    family, usual, listed_as = _LISTED.get(_key(name)) or (*_guess(words), None)
    category = _CATEGORY_BY_FIRST_WORD.get(words.partition(" ")[0], family.category)
    capacities = listed_as in listed.CAPACITIES.split() or (
        not listed_as and bool(_GUESSED_CAPACITIES.search(words))
    )
    read_in_part = listed_as in listed.READ_IN_PART.split()
    return OpKind(family, category, usual, listed_as, capacities, read_in_part)


def family_of(name: str) -> Family:
    return kind_of(name).family


def listed_name(name: str) -> str:
    """For tables that are keyed by op: a misspelt key fails at once, and is not just unused."""
    if found := kind_of(name).listed_as:
        return found
    raise LookupError(f"No op is called {name!r}. Add it to ops/listed.py.")


def _guess(words: str) -> tuple[Family, bool]:
    matches = (family for family, any_of in _GUESSES if re.search(rf"\b(?:{any_of})\b", words))
    return next(matches, Family.OTHER), not _GUESSED_UNUSUAL.search(words)
