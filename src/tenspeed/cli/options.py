"""Flags that mean the same in several commands."""

import click

arch = click.option(
    "--arch",
    metavar="BOARD",
    help="The board, where the file cannot tell: n150, n300, t3000, galaxy, p100, p150, bh20...",
)
active_experts = click.option(
    "--active-experts",
    type=click.IntRange(min=1),
    metavar="K",
    help="Experts that run per token, for sparse matmuls whose nnz is not in the file.",
)
context_length = click.option(
    "--context-length",
    type=click.IntRange(1, 2**40),
    metavar="TOKENS",
    help="Tokens that each user attends to in decode, which the file does not hold.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead.")
