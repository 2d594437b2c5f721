"""A sweep whose shards run as a Slurm job array, and are then merged."""

from datetime import datetime
from pathlib import Path

from tenspeed.errors import TenspeedError
from tenspeed.formats.sweep import PREFIX, Sweep, read_sweep
from tenspeed.measure.git import check_rerun, head_commit
from tenspeed.measure.slurm import Array
from tenspeed.records import UNKNOWN
from tenspeed.sweep.driver import SweepRequest, Swept
from tenspeed.sweep.merge import merged_of
from tenspeed.sweep.result_files import ResultFiles, newest_of_each, reserve, zone_of


def sweep_on_slurm(request: SweepRequest, array: Array) -> Swept:
    """Shard I of N works in `DIR/shards/<stamp>_of_N/I`."""
    if request.rerun:
        check_rerun()
    commit, warnings = head_commit() or UNKNOWN, []
    earlier = sorted(request.output.glob(f"shards/*_of_{array.count}")) if request.rerun else []
    found = _shards(earlier[-1], array.count) if earlier else {}
    if earlier and all(one.metadata.git_commit_id == commit for _, one in found.values()):
        folder = earlier[-1]
        place = ResultFiles(request.output, folder.name.partition("_of_")[0])
    else:
        place, found = reserve(request.output, datetime.now(zone_of(request.timezone))), {}
        folder = request.output / f"shards/{place.stamp}_of_{array.count}"
        if request.rerun:
            warnings.append(
                f"{request.output} has no shards of this commit, so --rerun measures everything."
            )
    done = [
        n for n, (_, one) in found.items() if not (one.metadata.unfinished or one.metadata.failures)
    ]
    try:
        if due := [n for n in range(1, array.count + 1) if n not in done]:
            array.run(due, folder)
        if not (found := _shards(folder, array.count)):
            log = folder / "1.log"
            last = log.read_text(errors="replace").strip().splitlines()[-1:] if log.exists() else []
            raise TenspeedError(f"No shard left a result; see {log}. {' '.join(last)}")
        merged = merged_of(dict(found.values()), allow_mixed=False)
        place.finish(merged)
    finally:
        place.partial.unlink(missing_ok=True)  # it only held the name
    warnings += [
        f"Shard {n} was lost; see {folder / str(n)}.log. With --rerun, only it is submitted again."
        for n in merged.metadata.missing_shards
    ]
    return Swept(merged, place.final, warnings)


def _shards(folder: Path, count: int) -> dict[int, tuple[Path, Sweep]]:
    found = {n: newest_of_each([*folder.glob(f"{n}/{PREFIX}*.json")]) for n in range(1, count + 1)}
    return {n: (paths[-1], read_sweep(paths[-1])) for n, paths in found.items() if paths}
