"""Adding sweeps to the dashboard's `data` folder, with its indexes and its latest files."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

import msgspec

from tenspeed import files
from tenspeed.formats.dashboard import DAILY_TESTBED, folder_of
from tenspeed.formats.sweep import PREFIX, Metadata, moment
from tenspeed.records import digest

DAILY = Path("daily")
# The nightly script does not mark its shards. A file with less than this share of a whole sweep's
# results is taken for one.
_MIN_WHOLE_SHARE = 0.6
_MAX_AHEAD = timedelta(days=1)  # a local time with no offset is read as UTC, so up to 14 h ahead
_INDEXED = "measurement_date", "git_commit_id", "total_tests", "successful_tests", "failed_tests"
_STAMP = re.compile(r"(\d{4})(\d\d)(\d\d)_\d{6}")
_DATED = re.compile(r"\d{4}-\d\d-\d\d_")
_PLAIN = re.compile(r"\w[\w.+-]{0,150}\.json", re.ASCII)  # a name becomes part of a web address


class _Head(msgspec.Struct):
    metadata: Metadata


@dataclass(frozen=True)
class SweepFile:
    name: str
    about: Metadata

    @property
    def time(self) -> datetime:
        return moment(self.about.measurement_date)

    @property
    def identity(self) -> tuple[str, str, int]:
        shard = self.about.shard
        return self.about.measurement_date, self.about.git_commit_id, shard.index if shard else 0

    @property
    def in_future(self) -> bool:
        return self.time > datetime.now(timezone.utc) + _MAX_AHEAD

    def is_part_of(self, other: "SweepFile") -> bool:
        return self.about.successful_tests < _MIN_WHOLE_SHARE * other.about.successful_tests

    @property
    def lack(self) -> str | None:
        """Why it is no whole sweep."""
        about = self.about
        lacks = {
            "it has no result": not about.successful_tests,
            "it is one shard": about.shard and about.shard.count > 1,
            "it lacks a shard": about.missing_shards,
            "it mixes commits, boards or shapes": about.mixed,
            "it is unfinished": about.unfinished
            or "_partial" in self.name
            or about.total_tests != about.successful_tests + about.failed_tests,
        }
        return next((lack for lack, holds in lacks.items() if holds), None)


class Tree:
    def __init__(self, data: Path) -> None:
        self.data = data
        self.broken: list[Path] = []
        self._folders: dict[Path, dict[str, SweepFile]] = {}

    def add(self, folder: Path, new: SweepFile, content: bytes) -> tuple[Path, str | None]:
        """Where it is below `data`, and why it is not the latest. It replaces its earlier self."""
        entries, name = self._entries(folder), _dated(new)
        for old in [old for old in entries.values() if old.identity == new.identity]:
            if (new.lack or new.is_part_of(old)) and not old.lack:
                return folder / old.name, "the whole sweep is there already"
            name = name if old.lack else old.name
            (self.data / folder / entries.pop(old.name).name).unlink()
        if (self.data / folder / name).exists():
            name = f"{name.removesuffix('.json')}_{digest(new.identity)[:6]}.json"
        self._write(folder / name, content)
        entries[name] = SweepFile(name, new.about)
        if not (latest := _latest(folder)):
            return folder / name, "it is of another branch; a nightly should give --branch main"
        if not (why := new.lack or self._yields(new, latest, [*entries.values()])):
            self._write(latest, content)
        return folder / name, why

    def _yields(self, new: SweepFile, latest: Path, there: list[SweepFile]) -> str | None:
        if new.in_future:
            return f"it is dated in the future, {new.time:%Y-%m-%d}. Check its machine's clock"
        old = self._read(self.data / latest)
        if old and old.in_future:  # it would stay the latest until that day
            whole = (e for e in there if not (e.lack or e.in_future or e.identity == new.identity))
            old = max(whole, key=lambda entry: entry.time, default=None)
        if not old or old.lack:  # the older route lets anything be the latest
            return None
        if old.time > new.time:
            return f"the latest is newer, of {old.time:%Y-%m-%d}"
        if new.is_part_of(old):
            return (
                f"it has {new.about.successful_tests:,} results against "
                f"{old.about.successful_tests:,}. If the suite has shrunk, delete data/{latest}"
            )
        return None

    def write_indexes(self) -> None:
        """From the files, so that they are right whoever else has written."""
        daily = self._listed(DAILY)
        if daily:
            self._index("index.json", total_measurements=len(daily), files=daily)
        folders = {p.relative_to(self.data) for p in self.data.glob("workflow/*/*") if p.is_dir()}
        combos = {}
        folders |= {folder_of(DAILY_TESTBED)} if daily else set()
        for folder in sorted(folders, key=lambda f: (f.parent, f.name != "small", f.name)):
            listed = [entry | {"source": "workflow"} for entry in self._listed(folder)]
            if folder == folder_of(DAILY_TESTBED):
                listed += [entry | {"source": "legacy"} for entry in daily]
            listed.sort(key=lambda entry: moment(str(entry["measurement_date"])), reverse=True)
            latest = _latest(folder)
            combos["_".join(folder.parts[1:])] = {
                "latest": f"data/{latest}" if latest and (self.data / latest).exists() else None,
                "totalAvailable": len(listed),
                "files": listed,
            }
        self._index("workflow/index.json", combos=combos)

    def _listed(self, folder: Path) -> list[dict[str, object]]:
        entries = sorted(self._entries(folder).values(), key=lambda e: (e.time, e.name))[::-1]
        return [
            {"filename": entry.name, "path": f"data/{folder}/{entry.name}"}
            | {field: getattr(entry.about, field) for field in _INDEXED}
            for entry in entries
        ]

    def _index(self, name: str, **content: object) -> None:
        """One that is right is left as it is, with its date."""
        try:
            old = json.loads((self.data / name).read_bytes())
        except (OSError, ValueError):
            old = None
        if not isinstance(old, dict) or any(old.get(key) != content[key] for key in content):
            now = datetime.now(timezone.utc).replace(tzinfo=None).isoformat()
            self._write(Path(name), json.dumps({"last_updated": now, **content}, indent=2).encode())

    def _entries(self, folder: Path) -> dict[str, SweepFile]:
        if folder not in self._folders:
            found = map(self._read, sorted((self.data / folder).glob("*.json")))
            self._folders[folder] = {entry.name: entry for entry in found if entry}
        return self._folders[folder]

    def _read(self, path: Path) -> SweepFile | None:
        try:
            about = msgspec.json.decode(path.read_bytes(), type=_Head, strict=False).metadata
            moment(about.measurement_date)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, msgspec.DecodeError):
            self.broken.append(path.relative_to(self.data.parent))
            return None
        return SweepFile(path.name, about)

    def _write(self, path: Path, content: bytes) -> None:
        files.make_folder((self.data / path).parent)
        files.write(self.data / path, content)


def _latest(folder: Path) -> Path | None:
    if folder == DAILY:
        return Path("latest", "latest_results.json")
    top, *testbed = folder.parts
    return Path("latest", f"latest_{'_'.join(testbed)}.json") if top == "workflow" else None


def _dated(entry: SweepFile) -> str:
    name = entry.name
    if not _PLAIN.fullmatch(name) or name.startswith(("latest_", "index.")):
        ending = "partial" if "_partial" in name else "final"
        name = f"{PREFIX}{entry.time:%Y%m%d_%H%M%S}_{ending}.json"
    if _DATED.match(name):
        return name
    stamp = _STAMP.search(name)
    return f"{'-'.join(stamp.groups()) if stamp else entry.time.date()}_{name}"
