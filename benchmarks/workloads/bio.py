"""Runs a model of tt-bio 0.6.2 on weights of zeros, for `tenspeed plan --arch p150`.

Usage: bio.py pairformer|esmc LAYERS LENGTH. It needs torch, and `pip install --no-deps tt-bio`.
"""

import sys

import torch
import ttnn
from tt_bio import esmc, tenstorrent


def weights(layers: list[str], shapes: dict[str, tuple[int, ...]]) -> dict[str, torch.Tensor]:
    return {
        layer + key: torch.zeros(()).expand(shape)
        for layer in layers
        for key, shape in shapes.items()
    }


def norms(width: int, *names: str) -> dict[str, tuple[int, ...]]:
    return {f"{name}.{part}": (width,) for name in names for part in ("weight", "bias")}


def linears(shape: tuple[int, int], *names: str) -> dict[str, tuple[int, ...]]:
    return {f"{name}.weight": shape for name in names}


def pairformer(layers: int, length: int) -> None:
    """At the widths of Protenix-v2."""
    pair, single = 256, 384
    shapes = norms(single, "pre_norm_s") | norms(pair, "attention.proj_z.0")
    shapes |= linears((single, single), *(f"attention.proj_{x}" for x in "qkvgo"))
    shapes |= linears((16, pair), "attention.proj_z.1") | {"attention.proj_q.bias": (single,)}
    for part in ("tri_mul_out", "tri_mul_in"):
        shapes |= norms(pair, f"{part}.norm_in", f"{part}.norm_out")
        shapes |= linears((2 * pair, pair), f"{part}.g_in", f"{part}.p_in")
        shapes |= linears((pair, pair), f"{part}.g_out", f"{part}.p_out")
    for part in ("tri_att_start", "tri_att_end"):
        shapes |= norms(pair, f"{part}.layer_norm") | linears((8, pair), f"{part}.linear")
        shapes |= linears((pair, pair), *(f"{part}.linear_{x}" for x in "qkvgo"))
    for part, width in (("transition_z", pair), ("transition_s", single)):
        shapes |= norms(width, f"{part}.norm") | linears((width, 4 * width), f"{part}.fc3")
        shapes |= linears((4 * width, width), f"{part}.fc1", f"{part}.fc2")
    model = tenstorrent.PairformerModule(layers, 32, 8, 24, 16, True)
    model.load_state_dict(weights([f"layers.{n}." for n in range(layers)], shapes), strict=False)
    model(torch.zeros(1, length, single), torch.zeros(1, length, length, pair))


def language_model(layers: int, length: int) -> None:
    """At the widths of ESMC-300M, which has 30 layers."""
    width, hidden, tokens = 960, 2560, 64
    block = norms(width, "attn.layernorm_qkv.0", "attn.q_ln", "attn.k_ln", "ffn.0")
    block |= linears((3 * width, width), "attn.layernorm_qkv.1")
    block |= linears((width, width), "attn.out_proj")
    block |= linears((2 * hidden, width), "ffn.1") | linears((width, hidden), "ffn.3")
    rest = norms(width, "transformer.norm", "sequence_head.0", "sequence_head.2")
    rest |= linears((width, width), "sequence_head.0") | {"sequence_head.3.bias": (tokens,)}
    rest |= linears((tokens, width), "embed", "sequence_head.3")
    blocks = [f"transformer.blocks.{n}." for n in range(layers)]
    model = esmc.ESMC(width, 15, layers)
    model.load_state_dict(weights(blocks, block) | weights([""], rest), strict=False)
    model(torch.zeros(1, length, dtype=torch.int64))


# Its own `get_device` would take a lease on a real card.
tenstorrent._device = ttnn.open_device(device_id=0)
tenstorrent._configure_active_compute_grid(tenstorrent._device)
name, *sizes = sys.argv[1:]
{"pairformer": pairformer, "esmc": language_model}[name](*map(int, sizes))
