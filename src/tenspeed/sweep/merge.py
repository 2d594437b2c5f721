"""Uniting the shards of a sweep, by the nightly script's rules."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from tenspeed.errors import TenspeedError
from tenspeed.formats.sweep import Sweep, read_sweep, sweep_of
from tenspeed.sweep.driver import Swept
from tenspeed.sweep.result_files import newest_of_each, reserve, zone_of
from tenspeed.units import count, listing


def merge_sweeps(
    paths: Sequence[Path], output: Path, *, allow_mixed: bool = False, timezone: str = "UTC"
) -> Swept:
    zone = zone_of(timezone)
    shards, warnings = _read(paths)
    merged = merged_of(shards, allow_mixed)
    about = merged.metadata
    if not (about.total_tests or about.skipped or about.unfinished or about.missing_shards):
        raise TenspeedError(
            f"{listing([*map(str, shards)], 3)}: there is no test in it. Run the sweep again."
        )
    place = reserve(output, datetime.now(zone))
    try:
        place.finish(merged)
    finally:
        if not place.final.exists():
            place.final.with_suffix(".csv").unlink(missing_ok=True)
            place.partial.unlink(missing_ok=True)
    warnings += [
        f"The result mixes more than one {what}: {listing(values, 4)}."
        for what, values in about.mixed.items()
    ]
    if about.method == "mixed":
        warnings.append("Some tests were isolated and some batched. Each result says which.")
    return Swept(merged, place.final, warnings)


def _read(paths: Sequence[Path]) -> tuple[dict[Path, Sweep], list[str]]:
    """A folder stands for the results below it, less any earlier merge of them."""
    shards, warnings = {}, []
    for path in paths:
        if not path.is_dir():
            shards[path] = read_sweep(path)
            continue
        found = {}
        for file in newest_of_each([p for p in path.rglob("*.json") if p.is_file()]):
            try:
                found[file] = read_sweep(file)
            except TenspeedError:
                if "perf_results" in file.name:
                    raise
                warnings.append(f"Passed over {file}, which is no sweep result.")
        plain = {file: one for file, one in found.items() if not one.metadata.sharded} or found
        warnings += [
            f"Passed over the earlier merge {f}. To add to it, name it."
            for f in found
            if f not in plain
        ]
        shards |= plain
    if not shards:
        raise TenspeedError(
            f"{listing([*map(str, paths)], 3)}: there is no sweep result there. Name the shards' "
            "files, or the folders that `tenspeed sweep -o` wrote."
        )
    return shards, warnings


def merged_of(named: dict[Path, Sweep], allow_mixed: bool) -> Sweep:
    """The later shard wins a repeated test, by when it began and not by the order given."""
    distinct = {(one.start, one.as_json()): (path, one) for path, one in named.items()}
    ordered = [distinct[key] for key in sorted(distinct)]
    mixed: dict[str, list[str]] = {}
    traits: dict[str, dict[str, Path]] = {}
    for path, one in ordered:
        for what, value in one.metadata.traits.items():
            for each in one.metadata.mixed.get(what) or [value]:
                traits.setdefault(what, {})[each] = path
    for what, values in traits.items():
        if len(values) > 1 and not allow_mixed:
            (first, here), (other, there), *_ = values.items()
            raise TenspeedError(
                f"{here} and {there} differ in their {what} ({first[:40]} and {other[:40]}; "
                f"{count(len(values), 'kind')} in all). Merge the shards of one sweep, or give "
                "--allow-mixed."
            )
        mixed |= {what: [*values]} if len(values) > 1 else {}

    parts = [one.metadata for _, one in ordered]
    results = {result.test_name: result for _, one in ordered for result in one.results}
    # A later shard's outcome for a test replaces an earlier failure, skip or unfinished state.
    failures, skipped, unfinished = dict[str, str](), dict[str, str](), set[str]()
    for _, one in ordered:
        for name in [result.test_name for result in one.results] + one.metadata.failed_test_names:
            failures.pop(name, None)
            unfinished.discard(name)
        failures |= one.metadata.failures
        skipped |= one.metadata.skipped
        unfinished |= {*one.metadata.unfinished}
    failed = sorted({name for part in parts for name in part.failed_test_names})
    expected = max(p.shard.count if p.shard else (p.shard_count or 0) for p in parts)
    present = {part.shard.index for part in parts if part.shard and not part.unfinished}
    for part in parts:
        present |= {*range(1, (part.shard_count or 0) + 1)} - {*part.missing_shards}
    metadata = replace(
        parts[0],
        rerun_mode=any(part.rerun_mode for part in parts),
        sharded=True,
        shard_count=expected or len(parts),
        shard=None,
        board=next((part.board for part in parts if part.board), None),
        host=", ".join(sorted({part.host for part in parts if part.host})) or None,
        failures=dict(sorted(failures.items())),
        skipped=dict(sorted(item for item in skipped.items() if item[0] not in results)),
        unfinished=sorted(unfinished),
        missing_shards=sorted({*range(1, expected + 1)} - present),
        mixed=mixed,
    )
    return sweep_of(metadata, [results[name] for name in sorted(results)], failed)
