"""What an op's name says about it, beyond its family."""

import re

from tenspeed.ops.catalogue import family_of
from tenspeed.ops.family import Family
from tenspeed.ops.names import words_of


class _Trait:
    """True of an op that has these words in its name, and is of one of `families`, if any.

    `_Trait("decode")` holds for both `SdpaDecode` and `sdpa_decode`: see `words_of`.
    """

    def __init__(self, words: str, *families: Family) -> None:
        self._words, self._families = words, families
        self._by_name: dict[str, bool] = {}

    def __get__(self, op: "Traits", _: object = None) -> bool:
        try:
            return self._by_name[op.name]
        except KeyError:
            in_family = not self._families or family_of(op.name) in self._families
            holds = in_family and bool(re.search(rf"\b(?:{self._words})\b", words_of(op.name)))
            return self._by_name.setdefault(op.name, holds)


_NOT_COLLECTIVE = [family for family in Family if family is not Family.COLLECTIVE]


class Traits:
    """The part of a `Description` that needs only the name."""

    __slots__ = ()
    name: str

    # Matmul and attention
    is_sparse = _Trait("sparse")
    is_minimal = _Trait("minimal", Family.MATMUL)  # takes a MinimalMatmulConfig
    is_plain_matmul = _Trait("^matmul$")  # of ttnn.matmul and ttnn.linear
    is_decode = _Trait("(?<!matmul )decode")  # a core for each user, with one token
    is_paged = _Trait("paged")
    is_joint = _Trait("joint")  # attends over two sequences
    is_windowed = _Trait("windowed")  # later releases have `attention.windowed` instead
    splits_queries = _Trait("ring distributed")  # holds all of Q, computes a share; always causal

    # Collectives, alone or fused with compute
    is_all_gather = _Trait("(?<!pre )(?<!post )all gather")
    is_reduce_scatter = _Trait("reduce scatter|rs")
    is_all_reduce = _Trait("all reduce")
    is_all_to_all = _Trait("all to all(?! dispatch| combine)")  # those two route by the data
    ignores_link_settings = _Trait("^all gather$")  # ttnn.all_gather, since it chooses them itself
    has_link_workers = _Trait("^all gather async$|^reduce scatter(?: minimal async)?$")
    fuses_collective = _Trait(
        "(?<!pre )(?<!post )all gather|reduce scatter|all reduce|rs", *_NOT_COLLECTIVE
    )

    # Element-wise ops, norms and pooling
    is_unary = _Trait("unary")
    is_binary = _Trait("binary")
    is_ternary = _Trait("ternary|where")
    is_rotary = _Trait("rotary")
    is_rms = _Trait("rms|rmsnorm")
    is_layer_norm = _Trait("^(?:layer|rms) ?norm")
    is_group_norm = _Trait("^group ?norm")
    is_argmax = _Trait("^arg ?max$")
    is_topk = _Trait("^top ?k$")
    only_gathers_statistics = _Trait("pre all gather")  # the first half of a distributed norm
    only_applies_statistics = _Trait("post all gather|batch norm")
    lists_outputs_as_inputs = _Trait("moreh|batch norm")  # where they were preallocated
    samples_grid = _Trait("grid sample")

    # Layout and movement
    is_conversion = _Trait(  # changes a tensor's layout, type or memory, and nothing else
        "(?:un|re)?tilize|(?:re)?shard(?:ed)?|typecast|^copy", Family.LAYOUT, Family.MOVEMENT
    )
    is_typecast = _Trait("typecast")
    is_transpose = _Trait("^transpose|^permute")
    is_reshape = _Trait("^reshape")
    is_concat = _Trait("concat|concatenate")
    is_unpad = _Trait("unpad|unpadding")
    is_conv_slice = _Trait("^padded slice$|^slice write$")  # of a convolution that DRAM feeds
    is_copy = _Trait("^clone|^move")
    duplicates = _Trait("^move|^repeat")
    keeps_form = _Trait("^(?:concat|pad|up ?sample|reshape|reshape view|move)$")  # layout and type
    resizes = _Trait("^concat|^up ?sample")
    reads_part = _Trait(r"slice|partial|partition|gather|index\w*|unpad|unpadding")  # of input 0
    writes_part = _Trait("slice write|sharded to interleaved partial")  # of its output
    fills = _Trait("^fill|^full")  # and reads nothing
    fills_padding = _Trait("fill pad")
    is_prefetcher = _Trait("^dram prefetcher$")  # feeds weights to matmuls that run beside it
    updates_two_caches = _Trait("fused", Family.CACHE)  # K and V
