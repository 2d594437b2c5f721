"""An op's settings, typed, under every spelling that a release of ttnn has used.

`op.matmul.inner_block` is `in0_block_w` of a matmul and `K_block_size` of a MinimalMatmul. A
setting is parsed when it is first read, and is None (or empty) where the file lacks it or has a
value of another type.

Cost models read an op's attributes only through these. So ops that differ in other attributes alone
share one `AllSettings`, and are costed once.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import Generic, TypeVar

from tenspeed.hardware import TILE
from tenspeed.ops.attributes import flag, integer, integers, lookup, only, parse_attributes

_T = TypeVar("_T")
Config = dict[str, str | int | bool]  # the settings that matter to speed, as users are shown them
_SPELLINGS: set[str] = set()  # of every setting below
_WORD = re.compile(r"\w+")

_LONGEST_QUOTE = 40  # characters of a value, in a message


class Settings:
    SIZE_THE_WORK: tuple[str, ...] = ()  # if one of these cannot be read, there is no floor

    def __init__(self, op: "AllSettings") -> None:
        self.op = op

    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__:  # a trace may have been read before its spellings were known
            raise TypeError(f"Move {cls.__name__} to {__name__}.")

    @cached_property
    def unreadable(self) -> str | None:
        """Such as `is_causal=Mask::CAUSAL`: the first of `SIZE_THE_WORK` with no usable value."""
        faults = (vars(type(self))[name].fault(self.op) for name in self.SIZE_THE_WORK)
        return next(filter(None, faults), None)

    def named(self, *names: str) -> Config:
        """Those of these settings that the op has. A count of 0 means that ttnn chooses."""
        values = {name: getattr(self, name) for name in names}
        return {name: value for name, value in values.items() if value or value is False}


class Setting(Generic[_T]):
    """The first of `spellings` that the op has, at any depth of its attributes, through `parse`."""

    def __init__(self, parse: Callable[[str | None], _T], *spellings: str) -> None:
        self._parse, self._spellings = parse, spellings
        _SPELLINGS.update(spellings)

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, settings: Settings, _: object = None) -> _T:
        try:
            value = self._parse(settings.op.first_of(self._spellings))
        except ValueError:
            value = self._parse(None)
        vars(settings)[self._name] = value
        return value

    def fault(self, op: "AllSettings") -> str | None:
        value = op.first_of(self._spellings)
        try:
            self._parse(value)
        except ValueError:
            return f"{self._spellings[0]}={text(value)[:_LONGEST_QUOTE]}"
        return None


def text(value: str | None) -> str:
    return value or ""


_BLOCK_SIZES = re.compile(
    r"\b(in0_block_w|(?:out_)?subblock_[hw]|per_core_[MN]|[MKN]_block_size) ?= ?(\d{1,9})"
)


class MatmulSettings(Settings):
    """Blocks are counted in tiles."""

    SIZE_THE_WORK = "transpose_a", "transpose_b", "active_batches", "sparse_a", "sparse_b"
    _program_config = Setting(text, "program_config", "config")
    inner_block = Setting(integer, "in0_block_w", "K_block_size")
    subblock_h = Setting(integer, "out_subblock_h", "subblock_h")
    subblock_w = Setting(integer, "out_subblock_w", "subblock_w")
    block_h = Setting(integer, "out_block_h", "per_core_M", "M_block_size")  # of the output
    block_w = Setting(integer, "out_block_w", "per_core_N", "N_block_size")
    has_core_grid = Setting(bool, "user_core_coord", "core_grid")
    sums_in_float32 = Setting(flag, "fp32_dest_acc_en")
    transpose_a = Setting(flag, "transpose_a", "transpose_input")
    transpose_b = Setting(flag, "transpose_b", "transpose_other")
    prefetched = Setting(bool, "global_cb")  # a prefetcher op reads its weights ahead of time
    workers_per_bank = Setting(integer, "num_workers_per_dram_bank")  # if DRAM-sharded
    has_activation = Setting(bool, "fused_activation")  # `user_fused_activation` may be another op
    asks_activation = Setting(bool, "user_fused_activation", "activation")
    active_batches = Setting(integer, "nnz")  # of a sparse matmul
    sparse_a = Setting(flag, "is_input_a_sparse")
    sparse_b = Setting(flag, "is_input_b_sparse")

    @cached_property
    def program(self) -> str:
        """The class of its program config; empty if it has none."""
        return self._program_config.partition("(")[0]

    @property
    def multicasts(self) -> bool:
        return "MultiCast" in self.program

    @property
    def dram_sharded(self) -> bool:
        return "DRAMSharded" in self.program

    @cached_property
    def shown(self) -> Config:
        """Under the op's own names for them."""
        sizes = _BLOCK_SIZES.findall(self._program_config)
        return self.named("program") | {name: int(size) for name, size in sizes}


def block_names(minimal: bool) -> tuple[str, str, str]:
    """What a user calls `inner_block`, `subblock_h` and `subblock_w`."""
    if minimal:
        return "K_block_size", "subblock_h", "subblock_w"
    return "in0_block_w", "out_subblock_h", "out_subblock_w"


def _tuple_text(value: str | None) -> str:
    """The profiler writes commas as semicolons."""
    return text(value).replace(";", ",")


class ConvSettings(Settings):
    """Of a convolution, and of the other ops that slide a window: halos and pools."""

    SIZE_THE_WORK: tuple[str, ...] = "kernel", "image_nhwc", "out_channels", "groups"
    window = Setting(_tuple_text, "window_hw")
    stride = Setting(_tuple_text, "stride_hw")
    strides = Setting(integers, "stride_hw")
    padding = Setting(_tuple_text, "padding", "pad_hw")
    dilation = Setting(_tuple_text, "dilation_hw")
    kernel = Setting(integers, "window_hw", "kernel_size")
    image_hw = Setting(integers, "input_hw")
    image_nhwc = Setting(integers, "input_tensor_shape")
    out_channels = Setting(integer, "output_channels")
    groups = Setting(integer, "groups")
    act_double_buffer = Setting(flag, "enable_act_double_buffer")
    weights_double_buffer = Setting(flag, "enable_weights_double_buffer")
    split_reader = Setting(flag, "enable_split_reader", "force_split_reader")
    act_block_h_tiles = Setting(integer, "act_block_h_ntiles")
    _per_core_tiles = Setting(
        integer, "per_core_out_matrix_height_ntile", "per_core_out_matrix_height_ntiles"
    )
    _per_core_rows = Setting(integer, "per_core_out_matrix_height")

    @property
    def per_core_h_tiles(self) -> int:
        return self._per_core_tiles or (self._per_core_rows or 0) // TILE

    @property
    def shown_window(self) -> Config:
        return self.named("window", "stride", "padding", "dilation")

    @property
    def shown(self) -> Config:
        flags = self.named("act_double_buffer", "weights_double_buffer", "split_reader")
        sizes = self.named("groups", "act_block_h_tiles", "per_core_h_tiles")
        return self.shown_window | flags | sizes


class Conv3dSettings(ConvSettings):
    SIZE_THE_WORK = "border_h", "border_w"  # besides those of `op.conv`
    T_out_block = Setting(integer, "T_out_block")
    H_out_block = Setting(integer, "H_out_block")
    W_out_block = Setting(integer, "W_out_block")
    C_in_block = Setting(integer, "C_in_block")
    C_out_block = Setting(integer, "C_out_block")
    # A border on each side of the output, which is left for a later op to fill.
    border_h = Setting(integer, "output_pad_h")
    border_w = Setting(integer, "output_pad_w")


_NO_POSITION = 2**32 - 1  # -1, which marks an idle user, printed as ttnn's unsigned integer


def _positions(value: str | None) -> list[int]:
    unsigned = integers(re.sub(r"-1\b", str(_NO_POSITION), text(value)))
    return [-1 if at == _NO_POSITION else at for at in unsigned]


class AttentionSettings(Settings):
    SIZE_THE_WORK = (
        *("is_causal", "paged", "window", "windowed", "ring_keys", "chunk_start", "positions"),
        *("latent", "value_width", "cache_heads"),
    )
    q_chunk_size = Setting(integer, "q_chunk_size")
    k_chunk_size = Setting(integer, "k_chunk_size")
    is_causal = Setting(flag, "is_causal")
    is_balanced = Setting(flag, "is_balanced")  # a ring whose chips have equal work
    paged = Setting(flag, "paged_attention")
    window = Setting(integer, "sliding_window_size")
    windowed = Setting(flag, "is_windowed")  # each query sees one window of cu_window_seqlens
    ring_keys = Setting(integer, "logical_n")  # on all the chips of a ring together
    chunk_start = Setting(integer, "chunk_start_idx")
    positions = Setting(_positions, "cur_pos")  # of each user in a decode, from 0
    latent = Setting(flag, "use_mla")  # V is the first columns of K
    value_width = Setting(integer, "head_dim_v")
    # Layers of different shapes may share one paged cache. These say how this layer sees it.
    cache_heads = Setting(integer, "num_kv_heads_override", "num_kv_heads")
    _cache_block = Setting(integer, "block_size_override", "block_size")

    @property
    def shares_cache(self) -> bool:
        return bool(self.cache_heads or self._cache_block)

    @property
    def shown(self) -> Config:
        return self.named("q_chunk_size", "k_chunk_size", "is_causal", "is_balanced")


def _count(value: str | None) -> int:
    return integer(value) or 0


class CollectiveSettings(Settings):
    """Counts are 0 where they are unknown."""

    SIZE_THE_WORK = "chips", "_links"
    chips = Setting(_count, "ring_size", "num_devices", "ring_devices")
    # Newer ops have a value for each axis of the mesh, as in {0; 2}. An idle axis has no links.
    _links = Setting(integers, "axis_num_links", "num_links")
    _topologies = Setting(lambda value: re.split("[;,]", text(value)), "axis_topology", "topology")

    @cached_property
    def _axes(self) -> list[tuple[int, bool]]:
        """The links of each axis, and whether it is a ring."""
        rings = [bool(re.search("Ring|Torus", topology)) for topology in self._topologies]
        return list(zip_longest(self._links, rings, fillvalue=False))

    @property
    def links(self) -> int:
        return sum(links for links, _ in self._axes)

    @property
    def is_ring(self) -> bool:
        return all(ring for links, ring in self._axes if links or not self.links)

    @property
    def ports(self) -> int:
        """The links that the worst placed chip has: a ring gives it those on both its sides."""
        return sum(links * (2 if ring else 1) for links, ring in self._axes)

    @property
    def shown(self) -> Config:
        topology = "ring" if self.is_ring else "line"
        return {"ring_size": self.chips, "num_links": self.links, "topology": topology}


_ACTIVATION = re.compile(r"\b(RELU6?|GELU|SILU|SIGMOID|TANH)\b")
_EXACT_FUNCTION = re.compile(r"(GELU|EXP);param=\{0")


class VectorSettings(Settings):
    """Of element-wise ops, norms, and ops that move data."""

    _functions = Setting(text, "op_chain")
    has_scalar = Setting(bool, "scalar")  # in place of a second tensor
    adds = Setting(lambda value: text(value).endswith("ADD"), "binary_op_type")
    function = Setting(lambda value: text(value).rpartition("::")[2] or None, "binary_op_type")
    is_rms = Setting(lambda value: "RMS" in text(value), "norm_type")
    multicore = Setting(flag, "use_multicore")
    has_core_grids = Setting(bool, "sub_core_grids", "sub_core_grid")
    axes = Setting(text, "dim")  # of a transpose
    layers = Setting(_count, "num_layers")  # that a prefetcher reads weights for
    counts_rows = Setting(  # and touches only so many of a larger buffer's
        lambda value: value not in (None, "false", "0"),
        *("token_count_aware", "gathered_dim_size", "gathered_slab_global"),
    )

    @property
    def activation(self) -> str | None:
        """RELU, say, if the op applies one function and a matmul could apply it instead."""
        found = _ACTIVATION.search(self._functions)
        return found[1] if found and self._functions.count("op_type") <= 1 else None

    @property
    def could_approximate(self) -> bool:
        """It computes a function exactly that has a faster, approximate form."""
        return bool(_EXACT_FUNCTION.search(self._functions))


class AllSettings:
    """Those of an op's attributes that any setting reads."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._attributes = parse_attributes(text)
        self.matmul, self.vector = MatmulSettings(self), VectorSettings(self)

    @cached_property
    def conv(self) -> ConvSettings:
        return ConvSettings(self)

    @cached_property
    def attention(self) -> AttentionSettings:
        return AttentionSettings(self)

    @cached_property
    def collective(self) -> CollectiveSettings:
        return CollectiveSettings(self)

    def first_of(self, names: tuple[str, ...]) -> str | None:
        for name in names:
            if name in self.text and (value := lookup(self._attributes, name)):
                return value
        return None


_shared = lru_cache(maxsize=16384)(AllSettings)


def settings_in(pairs: Sequence[str]) -> AllSettings:
    return _shared(only(pairs, _names_a_setting))


@lru_cache(maxsize=16384)
def _names_a_setting(pair: str) -> bool:
    """Old files end some names in an underscore."""
    return any(word.rstrip("_") in _SPELLINGS for word in _WORD.findall(pair))
