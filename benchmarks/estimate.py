"""Fit the factors of `cost/estimate.py` to real traces, and judge them with each model left out.

    make bench-estimate
    python benchmarks/estimate.py TRACES --write    # also renews cost/estimate.json

Its figures are in docs/reference/accuracy.md. The form of the estimate and the strength of its
penalty were chosen with these same traces in view.

The fit minimises a robust loss on log(estimate / measured), in which each model counts the same.
A ridge penalty pulls each family's and each op's factors towards 1. Ops with stale shapes are left
out of the fit and of the judging, since a plan's shapes are true.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from polars import col

import tenspeed
from tenspeed.cost import estimate

MODELS = {
    "CLIP": ["clip_encoder_wormhole.csv"],
    "DeepSeek": ["deepseek_layer_8chips.csv"],
    "DeepLabV3": ["dlv3_p100.csv"],
    "OFT": ["oft_signposts_2025.csv", "integral_image.csv"],
    "DistilBERT": ["distilbert_2chips_2024.csv"],
    "Segformer": ["segformer_2024.csv", "segformer_2025.csv"],
    "Pairformer": ["pairformer/before/run1.csv", "pairformer/after/run1.csv"],
    "MLP": ["forge_mlp.csv"],
    "unary": ["unary_repeats/run1.csv"],
    "reduce": ["reduce_resaved_2024.csv"],
    "add": ["add_sweep_2024.csv"],
    "ReLU": ["relu_sharded_2024.zip"],
}
# Where the weights start, and stay if no trace has the term: about those of a well-tuned op.
PRIOR = dict(
    zip(estimate.TERMS, (2000, 1.2, 1.4, 1.7, 300, 1300, 30, 30, 1000, 3000, 3000), strict=True)
)
RIDGE = {"all": 0.03, "family": 0.1, "op": 0.1}
STEPS, RATE = 300, 0.08


@dataclass
class Ops:
    """The distinct ops of one trace."""

    model: str
    name: str
    terms: np.ndarray
    groups: list[tuple[str, ...]]
    floor_ns: np.ndarray
    mean_ns: np.ndarray
    calls: np.ndarray


def read(model: str, name: str, folder: Path) -> Ops:
    report = tenspeed.report(tenspeed.load(folder / name))
    trace, costs, rows = report.trace, report.costs, []
    sound = report.distinct.filter(~col("shapes_doubtful"), col("mean_ns") > 0)
    for desc, cores, available, ns, calls in sound.select(
        "desc", "cores", "available_cores", "mean_ns", "count"
    ).rows():
        op, floor = trace.descriptions[desc], costs.floor(desc, available)
        if floor.ns:
            terms = estimate.terms_of(
                op, costs.work(desc), floor, trace.chip.board, cores or available
            )
            rows.append((terms, estimate.groups_of(op), floor.ns, ns, calls))
    terms, groups, *figures = zip(*rows, strict=True)
    return Ops(model, name, np.array(terms), list(groups), *map(np.array, figures))


def fit(traces: list[Ops]) -> dict[str, np.ndarray]:
    """The log of each group's factors, by gradient descent with Adam."""
    names = sorted({group for ops in traces for groups in ops.groups for group in groups})
    member = np.array(
        [[name in groups for name in names] for ops in traces for groups in ops.groups], float
    )
    terms = np.vstack([ops.terms for ops in traces]) * [*PRIOR.values()]
    measured = np.log(np.concatenate([ops.mean_ns for ops in traces]))
    weights = np.concatenate([weights_of(ops) / len(MODELS[ops.model]) for ops in traces])
    ridge = np.array([[RIDGE[name.split()[0]]] for name in names])
    logs, mean, square = (np.zeros((len(names), len(PRIOR))) for _ in range(3))
    for step in range(STEPS):
        parts = terms * np.exp(member @ logs)
        total = parts.sum(axis=1)
        pull = weights * np.clip(np.log(total) - measured, -1, 1)  # Huber's loss
        gradient = member.T @ (parts * (pull / total)[:, None]) + ridge * logs
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        logs -= RATE * (1 - step / STEPS) * mean / (np.sqrt(square) + 1e-9)
    logs[names.index("all")] += np.log([*PRIOR.values()])
    return dict(zip(names, logs, strict=True))


def weights_of(ops: Ops) -> np.ndarray:
    """Half by the share of the time, since costly ops decide a ranking; half evenly."""
    time = ops.mean_ns * ops.calls
    return (time / time.sum() + 1 / len(time)) / 2


def predict(ops: Ops, logs: dict[str, np.ndarray]) -> np.ndarray:
    weights = np.exp([sum(logs.get(group, 0) for group in groups) for groups in ops.groups])
    return np.maximum(ops.floor_ns, (ops.terms * weights).sum(axis=1))


def judge(traces: list[Ops]) -> dict[str, float]:
    print("| Trace | Estimate over measured | Of the true top ten | Median op is off by |")
    print("|---|---|---|---|")
    totals, hits, errors = [], [], []
    for model in MODELS:
        logs = fit([ops for ops in traces if ops.model != model])
        for ops in (ops for ops in traces if ops.model == model):
            guess = predict(ops, logs)
            totals.append(guess @ ops.calls / (ops.mean_ns @ ops.calls))
            ours, true = (set(np.argsort(-ns * ops.calls)[:10]) for ns in (guess, ops.mean_ns))
            errors.append(np.exp(np.median(np.abs(np.log(guess / ops.mean_ns)))))
            ranked = len(guess) > 10  # with fewer distinct ops, any ranking has them all
            hits += [len(ours & true)] * ranked
            top = hits[-1] if ranked else "-"
            print(f"| `{ops.name}` | {totals[-1]:.2f} | {top} | {errors[-1]:.1f}x |", flush=True)
    within = sum(0.5 <= total <= 2 for total in totals)
    print(f"\nWithin a factor of two: {within} of {len(totals)}. Top ten: {np.mean(hits):.1f}.")
    return {
        "least_total": round(min(totals), 2),
        "most_total": round(max(totals), 1),
        "median_op": round(float(np.median(errors)), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    traces = [read(model, name, args.traces) for model, names in MODELS.items() for name in names]
    error = judge(traces)
    if args.write:
        lines = []
        for group, logs in fit(traces).items():
            factors = {t: float(f"{f:.3g}") for t, f in zip(PRIOR, np.exp(logs), strict=True)}
            if kept := {term: factor for term, factor in factors.items() if abs(factor - 1) > 0.02}:
                lines.append(f"  {json.dumps(group)}: {json.dumps(kept)}")
        text = f'{{"error": {json.dumps(error)},\n "factors": {{\n' + ",\n".join(lines) + "\n}}\n"
        Path(estimate.__file__).with_suffix(".json").write_text(text)


if __name__ == "__main__":
    main()
