"""tt-metal's `models/model_targets.yaml`: end-to-end targets for each model, SKU and size."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from tenspeed.formats.yaml_file import read_yaml, typed, wrong

MAX_BYTES = 2**20  # tt-metal's has 40 kB
SETTINGS = "sampling_mode", "optimization_profile", "workload"  # of a record's `config_params`
_DEFAULT_TOLERANCE = 0.15
_STATUSES = "active", "todo", "inactive"
_SAME_SKUS = (
    ("wh_n150", "n150"),
    ("wh_n300", "n300"),
    ("wh_llmbox_perf", "wh_llmbox", "t3k"),
    ("wh_galaxy_perf", "wh_galaxy", "tg", "glx"),
    ("bh_p100", "p100"),
    ("bh_p150", "p150"),
    ("bh_p300", "p300"),
    ("bh_loudbox", "p150x8"),
    ("p300x2", "p150x4", "bh_quietbox_2"),
    ("bh_galaxy_perf", "bh_galaxy", "bhglx"),
    ("blackhole", "bh"),
)
_SKUS = {name: names[0] for names in _SAME_SKUS for name in names}


@dataclass(frozen=True)
class Metric:
    step: str  # this and `name` are a measurement's, in a record
    name: str
    unit: str  # of the target
    higher_is_better: bool = True
    scale: float = 1  # from the record's unit to the target's

    @property
    def is_accuracy(self) -> bool:
        return self.unit == "%"


_TTFT_MS, _TTFT_S = "prefill_time_to_first_token", "prefill_time_to_token"
METRICS = {
    "prefill_t/s": Metric("inference_prefill", "tokens/s", "t/s"),
    _TTFT_MS: Metric("inference_prefill", "time_to_token", "ms", False, 1000),
    _TTFT_S: Metric("inference_prefill", "time_to_token", "s", False),
    "decode_t/s": Metric("inference_decode", "tokens/s", "t/s"),
    "decode_t/s/u": Metric("inference_decode", "tokens/s/user", "t/s/u"),
    "prefill_decode_t/s/u": Metric("inference_prefill_decode", "tokens/s/user", "t/s/u"),
    "compile_prefill": Metric("compile_prefill", "time(s)", "s", False),
    "compile_decode": Metric("compile_decode", "time(s)", "s", False),
    "top1": Metric("inference_decode", "top1_token_accuracy", "%"),
    "top5": Metric("inference_decode", "top5_token_accuracy", "%"),
}


def token(value: object) -> str | None:
    """A name as it is matched: in any case, and blank for none."""
    return None if value is None else str(value).strip().lower() or None


class ModelEntry(msgspec.Struct, frozen=True):
    batch_size: float | None = None
    seq_len: float | None = None
    status: str = "active"
    perf: dict[str, Any] = {}
    accuracy: dict[str, Any] = {}
    sampling_mode: str | None = None
    optimization_profile: str | None = None
    workload: str | None = None

    @property
    def sizes(self) -> tuple[float | None, ...]:
        return self.batch_size, self.seq_len

    @property
    def settings(self) -> tuple[str | None, ...]:
        return tuple(token(getattr(self, name)) for name in SETTINGS)

    @property
    def expected(self) -> dict[str, float]:
        given = self.perf | self.accuracy
        ignored = _TTFT_S if _TTFT_MS in given else None
        return {name: given[name] for name in given if name in METRICS and name != ignored}

    def tolerance(self, metric: str) -> float:
        given = self.perf | self.accuracy
        names = (name for name in _tolerance_names(metric) if name in given)
        return float(next((given[name] for name in names), _DEFAULT_TOLERANCE))

    @property
    def unused(self) -> list[str]:
        """The keys that have no effect, such as a misspelt tolerance."""
        used = {name for metric in self.expected for name in (metric, *_tolerance_names(metric))}
        return [name for name in self.perf | self.accuracy if name not in used]


def _tolerance_names(metric: str) -> tuple[str, ...]:
    return f"{metric}_tolerance", f"{metric.replace('/', '_')}_tolerance", "tolerance"


class _Sku(msgspec.Struct):
    entries: list[Any] = []


class _Model(msgspec.Struct):
    aliases: list[str | float] = []
    skus: dict[str, Any] = {}


class _File(msgspec.Struct):
    targets: dict[str, Any]


@dataclass(frozen=True)
class ModelTargets:
    name: str
    # For each model's SKU, in the file's order: the model's names, the SKU, and its entries.
    blocks: list[tuple[set[str | None], str | None, list[ModelEntry]]]

    def entry_for(
        self, model: str, sku: str, sizes: tuple[int | None, ...], settings: tuple[str | None, ...]
    ) -> ModelEntry | None:
        """From the first block with one that fits: that with most fields set, or else the first."""
        for names, own_sku, entries in self.blocks:
            if token(model) in names and own_sku == _sku(sku):
                fitting = [
                    one
                    for one in entries
                    if one.settings == settings
                    and all(a in (None, b) for a, b in zip(one.sizes, sizes, strict=True))
                ]
                if fitting:
                    return min(fitting, key=lambda one: one.sizes.count(None))
        return None


def _sku(name: str) -> str | None:
    return _SKUS.get(token(name) or "", token(name))


def read_model_targets(path: Path) -> ModelTargets:
    blocks = []
    top = typed(read_yaml(path, MAX_BYTES), _File, path, "the top, with `targets`,")
    for name, raw in top.targets.items():
        model = typed(raw, _Model, path, name)
        names = {token(one) for one in (name, *model.aliases)}
        for sku, block in model.skus.items():
            entries: dict[object, ModelEntry] = {}
            for number, fields in enumerate(
                typed(block, _Sku, path, f"{name} on {sku}").entries, 1
            ):
                place = f"entry {number} of {name} on {sku}"
                entry = typed(fields, ModelEntry, path, place)
                if fault := _fault(entry):
                    raise wrong(path, place, fault)
                if entries.setdefault((entry.sizes, entry.settings), entry) is not entry:
                    raise wrong(path, place, "an earlier one has the same sizes and settings")
            blocks.append((names, _sku(sku), [*entries.values()]))
    return ModelTargets(str(path), blocks)


def _fault(entry: ModelEntry) -> str | None:
    if token(entry.status) not in _STATUSES:
        return f"its status is {entry.status!r}, and not active, TODO or inactive"
    for name, value in (*entry.perf.items(), *entry.accuracy.items()):
        is_tolerance = name == "tolerance" or name.endswith("_tolerance")
        if not is_tolerance and name not in METRICS:
            near = get_close_matches(name[:100], METRICS, 1)
            return f"{name!r} is no metric" + (f"; the nearest is {near[0]}" if near else "")
        if type(value) not in (int, float) or abs(value) > 1e300:
            return f"{name} is {value!r}, which is no number"
        if is_tolerance and not 0 <= value <= 1:
            return f"{name} is {value}, and a tolerance is a fraction from 0 to 1, such as 0.15"
    return None
