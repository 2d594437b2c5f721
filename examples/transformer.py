"""A small transformer in real ttnn, with mistakes that are common. It needs no torch.

    tenspeed plan -- examples/transformer.py
    tenspeed plan -- examples/transformer.py --fixed

Each `if FIXED` has the cure, and its `else` the mistake. The weights are made up.
"""

import sys

import numpy as np
import ttnn

FIXED = "--fixed" in sys.argv
LAYERS, PASSES, TOKENS, WIDTH, HEADS, VOCABULARY = 4, 2, 512, 1024, 16, 8192


def upload(device, *shape, dtype=ttnn.bfloat16):
    values = np.full(shape, 0.01, np.float32)
    return ttnn.to_device(ttnn.Tensor(values, dtype, layout=ttnn.TILE_LAYOUT), device)


def precision(fidelity):
    return ttnn.WormholeComputeKernelConfig(math_fidelity=fidelity, packer_l1_acc=True)


class Block:
    def __init__(self, device):
        self.grid = device.core_grid
        self.qkv = upload(device, WIDTH, 3 * WIDTH, dtype=ttnn.bfloat8_b)
        self.out = upload(device, WIDTH, WIDTH, dtype=ttnn.bfloat8_b)
        self.up = upload(device, WIDTH, 4 * WIDTH, dtype=ttnn.bfloat8_b)
        self.down = upload(device, 4 * WIDTH, WIDTH)
        if FIXED:
            self.down = ttnn.typecast(self.down, ttnn.bfloat8_b)

    def linear(self, x, weight, fidelity=ttnn.MathFidelity.HiFi2, grid=None, **more):
        config = precision(fidelity)
        grid = grid or self.grid
        return ttnn.linear(x, weight, core_grid=grid, compute_kernel_config=config, **more)

    def attention(self, x):
        if FIXED:
            qkv = self.linear(x, self.qkv)
        else:  # more precision than an 8-bit weight has
            qkv = self.linear(x, self.qkv, ttnn.MathFidelity.HiFi4)
        q, k, v = ttnn.experimental.nlp_create_qkv_heads(
            qkv, num_heads=HEADS, transpose_k_heads=False
        )
        heads = ttnn.transformer.scaled_dot_product_attention(q, k, v, is_causal=True)
        joined = ttnn.experimental.nlp_concat_heads(heads)
        if FIXED:
            return self.linear(joined, self.out)
        return self.linear(joined, self.out, grid=ttnn.CoreGrid(x=4, y=2))  # a smaller model's grid

    def mlp(self, x):
        if FIXED:
            hidden = self.linear(x, self.up, activation="gelu", memory_config=ttnn.L1_MEMORY_CONFIG)
            down = self.down
        else:
            hidden = self.linear(x, self.up)
            hidden = ttnn.gelu(hidden)  # the matmul could apply it
            down = ttnn.typecast(self.down, ttnn.bfloat8_b)  # the same conversion in every pass
        return self.linear(hidden, down)

    def __call__(self, x):
        x = x + self.attention(ttnn.rms_norm(x))
        if not FIXED:
            ttnn.mean(x, dim=-1)  # left over from debugging, and never read
        return x + self.mlp(ttnn.rms_norm(x))


def main():
    device = ttnn.open_device(device_id=0)
    blocks = [Block(device) for _ in range(LAYERS)]
    head = upload(device, WIDTH, VOCABULARY, dtype=ttnn.bfloat8_b)
    for _ in range(PASSES):
        x = upload(device, 1, 1, TOKENS, WIDTH)
        for block in blocks:
            x = block(x)
        if not FIXED:
            x = ttnn.to_device(ttnn.from_device(x), device)  # a round trip to the host
        logits = blocks[-1].linear(ttnn.rms_norm(x), head)
        ttnn.from_device(logits)
        ttnn.deallocate(logits)
    ttnn.close_device(device)


if __name__ == "__main__":
    main()
