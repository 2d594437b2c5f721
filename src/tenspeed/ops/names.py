"""The forms that an op's name takes."""

import re
from functools import lru_cache

HOST_MARKER = "(torch)"
# What ttnn.from_torch calls to look at a tensor: no op of the model.
HOST_BOOKKEEPING = r"\(torch\) (?:__get__|contiguous|numel|data_ptr|storage_type|dim|size)$"
_RENAMED = {"optimizedconvnew": "conv2d", "scaleddotproductattention": "sdpa"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+(?:[dD](?![a-z]))?")
_LONGEST_NAME = 200  # characters; real names have under 80, and the rest is not searched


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
def words_of(name: str) -> str:
    """`nlp create qkv heads` for `NLPCreateQKVHeadsDeviceOperation`; `conv 3d` for `Conv3d`."""
    return " ".join(_WORD.findall(short_name(name)[:_LONGEST_NAME])).lower()
