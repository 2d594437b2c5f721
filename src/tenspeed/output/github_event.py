"""The pull request that started this job, from the event's file."""

import os
from pathlib import Path

import msgspec


class Tip(msgspec.Struct):
    sha: str


class PullRequest(msgspec.Struct):
    number: int
    head: Tip | None = None
    base: Tip | None = None


class MergeGroup(msgspec.Struct):
    base_sha: str


class Trigger(msgspec.Struct):
    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None


def event() -> Trigger:
    """Empty outside Actions."""
    try:
        return msgspec.json.decode(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes(), type=Trigger)
    except (KeyError, OSError, msgspec.DecodeError):
        return Trigger()
