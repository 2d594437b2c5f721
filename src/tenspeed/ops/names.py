"""What an op does, from the words in its name, so that new ops find a place too."""

import re
from dataclasses import dataclass
from functools import lru_cache

HOST_MARKER = "(torch)"


@dataclass(frozen=True)
class Family:
    name: str
    category: str  # tt-perf-report's: Compute, CCL, TM, DM, Host or Other

    @property
    def is_collective(self) -> bool:
        return self.category == "CCL"


# The first rule that matches the name's words ("Nlp Create Heads", lower case) wins. Compute
# comes before collectives because an op that fuses both, or merely follows one, is compute.
_RULES = [
    (re.compile(rf"\b(?:{words})\b"), Family(family, category))
    for family, category, words in (
        ("host", "Host", r"torch"),
        ("matmul", "Compute", r"mat ?mul\w*|linear|bmm|gemm|addmm|ffn"),
        ("conv", "Compute", r"conv(?:olution)?"),
        ("attention", "Compute", r"sdpa|attention|attn|mla|flash"),
        ("norm", "Compute", r"\w*norm|rms"),
        ("softmax", "Compute", r"(?:log)?soft ?max"),
        ("reduction", "Compute", r"post combine"),
        (
            "collective",
            "CCL",
            r"all (?:gather|reduce|broadcast|to all)|reduce (?:scatter|to (?:root|one|all))"
            r"|^broadcast|send|recv|dispatch|combine|point to point|slice reshard"
            r"|neighbor pad|ccl|fabric|barrier",
        ),
        ("halo", "DM", r"halo"),
        ("cache", "DM", r"cache|kvcache"),
        ("embedding", "Compute", r"^embeddings?"),
        ("elementwise", "Compute", r"rotary|rope|rotate half"),
        ("pool", "Compute", r"\w*pool|up ?sample|down ?sample|grid sample|interpolate"),
        ("sampling", "Compute", r"sampling|top ?k|sort|moe|rand\w*|uniform|bernoulli|dropout"),
        (
            "reduction",
            "Compute",
            r"reduce|reduction|arg ?(?:max|min)|\w*sum|\w*prod|mean|accumulation|bincount"
            r"|int img|scan|ema",
        ),
        # tt-perf-report files these two element-wise ops so, and scripts match on it.
        ("elementwise", "DM", r"^where"),
        ("elementwise", "TM", r"^ternary"),
        (
            "layout",
            "TM",
            r"(?:un|re)?tilize|reshape|view|permute|transpose|concat\w*|split|slice|\w*pad(?:ded)?"
            r"|heads?|repeat|fold|typecast|(?:un)?squeeze|expand|roll|flip|gather|scatter|index\w*"
            r"|fill|full|convert|partition|layout|stack|chunk|shuffle",
        ),
        ("movement", "DM", r"(?:re)?shard(?:ed)?|interleaved|move|copy|clone|assign|prefetch\w*"),
        (
            "elementwise",
            "Compute",
            r"unary|binary|eltwise|elementwise|bcast|add|sub|mul|div|exp|log|pow|sqrt|tanh|sigmoid"
            r"|\w*[eig]lu|plus|clamp|abs|backward|loss|adamw?|sgd|moreh",
        ),
    )
]
_OTHER = Family("other", "Other")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_COLLECTIVE_PART = re.compile(r"(?<!Pre)(?<!Post)AllGather|ReduceScatter|AllReduce|_RS\b")
_RENAMED = {"optimizedconvnew": "conv2d", "scaleddotproductattention": "sdpa"}
_CONVERSION = re.compile("(?i)tilize|shard|typecast|^copy")


@lru_cache(maxsize=4096)
def fuses_collective(name: str) -> bool:
    """Compute and a collective in one op."""
    return not family_of(name).is_collective and bool(_COLLECTIVE_PART.search(name))


@lru_cache(maxsize=4096)
def is_conversion(name: str) -> bool:
    """It changes a tensor's layout, type or memory, and nothing else."""
    return bool(_CONVERSION.search(short_name(name)))


@lru_cache(maxsize=4096)
def short_name(name: str) -> str:
    """`Matmul`, for `MatmulDeviceOperation` or `Adapter<ttnn::prim::Matmul>`."""
    if HOST_MARKER in name:
        return name
    inner = name.partition("<")[2] if "Adapter<" in name else name
    last = inner.partition("<")[0].rpartition("::")[2].rstrip("> ")
    return re.sub(r"(?<=.)(?:Device)?Op(?:eration)?$", "", last) or name


@lru_cache(maxsize=4096)
def lasting_name(name: str) -> str:
    """Equal for the spellings that one op has had in different releases."""
    plain = short_name(name).lower()
    for old, new in _RENAMED.items():
        plain = plain.replace(old, new)
    return plain


@lru_cache(maxsize=4096)
def family_of(name: str) -> Family:
    words = " ".join(_WORD.findall(short_name(name)[:200])).lower()
    return next((family for rule, family in _RULES if rule.search(words)), _OTHER)
