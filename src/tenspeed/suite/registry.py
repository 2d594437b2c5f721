"""tt-metal's test registry, and its table of SKUs. docs/reference/suites.md describes both."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import msgspec

from tenspeed.errors import TenspeedError
from tenspeed.formats.yaml_file import read_yaml, typed
from tenspeed.output.github import MATRIX_JOBS
from tenspeed.units import listing

MAX_BYTES = 4 * 2**20  # also with its aliases spelt out; tt-metal's largest has under 0.1 MiB
EVERY_SKU = "ALL_SKUS_IN_TESTS"
_MULTIHOST_LABEL = "exabox-multihost"
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")  # ${name} is the shell's
_Words = Annotated[str, msgspec.Meta(pattern=r"\A(?=\s*\S)[^\x00]*\Z")]
_Value = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]*\Z")] | int | float


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """One test on one SKU: the fields that running it needs."""

    name: _Words
    cmd: _Words = ""  # a workflow may build it from the other fields
    sku: str
    timeout: Annotated[float, msgspec.Meta(gt=0, le=1e6)]  # minutes
    owner_id: str | None = None
    team: str | None = None
    model: str | None = None
    arch: _Words | None = None
    # tt-metal has neither of these.
    env: dict[Annotated[str, msgspec.Meta(pattern=r"\A\w+\Z")], _Value] = {}
    report: _Words | list[_Words] = []


@dataclass(frozen=True)
class RegistryEntry:
    job: Job
    fields: dict[str, Any]  # all of them, as in the matrix

    def text(self, field: str) -> str:
        return "" if self.fields.get(field) is None else str(self.fields[field])


@dataclass(frozen=True)
class JobChoice:
    """The flags that choose jobs, which `suite run` and `suite matrix` share."""

    path: Path
    names: Sequence[str] = ()
    teams: Sequence[str] = ()
    models: Sequence[str] = ()
    tiers: Sequence[str] = ()
    sku_config: Path | None = None
    event: str | None = None
    allow_missing_cmd: bool = False


def read_registry(choice: JobChoice) -> tuple[list[RegistryEntry], list[str]]:
    """Every test on each of its SKUs, and warnings."""
    path = choice.path
    tests = typed(
        read_yaml(path, MAX_BYTES) or [], list[Any], path, "the top, which is a list of jobs,"
    )
    entries, warnings, seen = [], [], set()
    for number, raw in enumerate(tests, 1):
        test = typed(raw, dict[str, Any], path, f"job {number}")
        place = f"job {test['name']!r}" if test.get("name") else f"job {number}"
        skus = typed(test.pop("skus", None) or {}, dict[str, Any], path, f"skus of {place}")
        if not skus:
            typed(test | {"sku": "", "timeout": 1}, Job, path, place)
            warnings.append(f"{path}: {place} has no skus, so it never runs.")
        for sku, own in skus.items():
            own = typed(own or {}, dict[str, Any], path, f"skus.{sku} of {place}")
            fields = test | {"sku": sku} | {k: v for k, v in own.items() if v is not None}
            job = typed(fields, Job, path, f"{place} on {sku}")
            if not (job.cmd or choice.allow_missing_cmd):
                raise TenspeedError(
                    f"{path}: {place} has no `cmd`. Add it, or give --allow-missing-cmd if a "
                    "workflow builds the command."
                )
            if (job.name, sku) in seen:
                raise TenspeedError(f"{path}: {place} stands twice for {sku}. Change one name.")
            seen.add((job.name, sku))
            entries.append(RegistryEntry(job, fields))
    return entries, warnings if tests else [f"{path}: it has no jobs, so nothing runs."]


def select(
    choice: JobChoice, entries: list[RegistryEntry], skus: Sequence[str]
) -> list[RegistryEntry]:
    """Each word must match a job, so that a misspelt one drops nothing. `*` is anything."""
    skus = [sku.strip() for text in skus for sku in text.split(",") if sku != EVERY_SKU]
    wanted = {"sku": skus, "name": choice.names, "team": choice.teams}
    wanted |= {"model": choice.models, "tier": choice.tiers}
    for field, words in wanted.items():
        known = sorted({entry.text(field) for entry in entries} - {""})
        kept = set()
        for word in words:
            pattern = re.compile(".*".join(map(re.escape, word.split("*"))), re.DOTALL)
            # A matrix gives each name back as it is, and one may have a `*` in it.
            if not (found := {word} if word in known else {*filter(pattern.fullmatch, known)}):
                near = [*dict.fromkeys([*get_close_matches(word, known), *known])]
                fix = f"Use {listing(near, 12)}." if near else "Check the file and the other flags."
                raise TenspeedError(f"{choice.path}: no job has the {field} {word!r}. {fix}")
            kept |= found
        entries = [entry for entry in entries if not words or entry.text(field) in kept]
    return entries


def matrix_of(choice: JobChoice, skus: Sequence[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """A row for each job on each SKU, and warnings."""
    entries, warnings = read_registry(choice)
    chosen = select(choice, entries, skus)
    added = read_skus(choice, chosen)
    if len(chosen) > MATRIX_JOBS:
        warnings.append(f"GitHub runs {MATRIX_JOBS} jobs of a matrix at most. Select fewer.")
    return [expanded(one, added[one.job.sku]) | {"job": one.job.name} for one in chosen], warnings


def read_skus(choice: JobChoice, entries: list[RegistryEntry]) -> dict[str, dict[str, Any]]:
    """What the table adds to each SKU's jobs, on the chosen event of GitHub's."""
    if not (path := choice.sku_config):
        return {entry.job.sku: {} for entry in entries}
    table = typed(
        typed(read_yaml(path, MAX_BYTES), dict[str, Any], path, "the top").get("skus"),
        dict[str, Any],
        path,
        "skus",
    )

    def row_of(sku: str) -> dict[str, Any]:
        if sku not in table:
            near = listing(get_close_matches(sku, table) or sorted(table), 12)
            raise TenspeedError(f"{path}: it has no SKU {sku!r}. Add it, or use {near}.")
        row: dict[str, Any] = typed(table[sku], dict[str, Any], path, f"skus.{sku}")
        return row

    added = {}
    for logical in {entry.job.sku: None for entry in entries}:
        routes = row_of(logical)
        queued = choice.event == "merge_group" and routes.get("merge_queue_sku")
        sku = str(queued or routes.get("default_sku") or logical)
        row = row_of(sku)
        labels = typed(row.get("runs_on"), list[str] | str, path, f"skus.{sku}.runs_on")
        multihost = "allocation" in row or _MULTIHOST_LABEL in str(labels)
        added[logical] = {"runs_on": labels, "multihost": multihost}
        added[logical] |= {key: row[key] for key in ["weights-cache-mode"] if key in row}
        added[logical] |= {"sku": sku, "logical_sku": logical} if sku != logical else {}
    return added


def expanded(entry: RegistryEntry, added: dict[str, Any]) -> dict[str, Any]:
    """As tt-metal's matrix has it, with each `{key}` in its command filled in."""
    # A job may choose its own runner. All else that the table gives is a fact of the machine.
    fields = added | entry.fields | {key: added[key] for key in added if key != "runs_on"}
    fields["name"] = f"{entry.job.name} [{fields['sku']}]"
    return fields | ({"cmd": filled(entry.job.cmd, fields)} if entry.job.cmd else {})


def filled(text: str, fields: dict[str, Any]) -> str:
    return _PLACEHOLDER.sub(lambda found: str(fields.get(found[1], found[0])), text)
