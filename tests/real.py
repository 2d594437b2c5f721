"""What ../shared/data/README.md says of each real trace."""

from pytest import approx

# The trace, then its architecture, chips, passes, ops and kernel time where the page gives them.
FACTS = [
    ("clip_encoder_wormhole.csv", "wormhole", 1, 2, 1872, 63_218_148),
    ("deepseek_layer_8chips.csv", "blackhole", 8, 1, 26, approx(11_676_000, abs=500)),
    ("dlv3_p100.csv", "blackhole", 1, 1, 387, approx(8_698_000, abs=500)),
    ("oft_signposts_2025.csv", "blackhole", 1, 1, 621, 999_206_798),
    ("integral_image.csv", "blackhole", 1, 1, 21, None),
    ("distilbert_2chips_2024.csv", "wormhole", 2, 1, 404, 445_358_519),
    ("segformer_2024.csv", "wormhole", 1, 1, None, None),
    ("segformer_2025.csv", "wormhole", 1, 1, None, None),
    ("reduce_resaved_2024.csv", "wormhole", 1, 1, 1512, 61_052_881),
    ("add_sweep_2024.csv", "wormhole", 1, 1, 72, 6_029_185),
    ("relu_sharded_2024.zip", "wormhole", 1, 1, 1000, 26_572_864),
    ("forge_mlp.csv", "wormhole", 1, 1, 6, None),
    *(
        (f"pairformer/{side}/run{n}.csv", "blackhole", 1, 1, None, None)
        for side in ("before", "after")
        for n in (1, 2)
    ),
    *((f"unary_repeats/run{n}.csv", "wormhole", 1, 1, 108, None) for n in range(1, 6)),
    *(
        (f"decoder/{name}.csv.gz", "blackhole", 8, 2, 2 * (2 + 4 * per_layer + 3), None)
        for name, per_layer in [
            *((f"base{n}", 26) for n in range(1, 5)),
            ("slower_matmul", 26),
            ("extra_op", 27),
        ]
    ),
]
