"""Completing benchmark records with where they were measured, and saving them.

Under Actions, the commit, branch, repository, pipeline, user and host come from GITHUB_SHA,
GITHUB_REF_NAME, GITHUB_REPOSITORY, GITHUB_RUN_ID, GITHUB_TRIGGERING_ACTOR and RUNNER_NAME. At a
desk they come from git, USER and the host's name, or are null. `card_type` is the trace's chip, or
else ARCH_NAME, or else `unknown`.
"""

import os
import platform
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import structs, to_builtins

from tenspeed.formats.benchmark import BenchmarkRun, write_records
from tenspeed.measure.git import ask, head_commit
from tenspeed.output.encode import json_bytes

_CARDS = ("wormhole_b0", "blackhole", "grayskull")


def save_records(folder: Path, runs: Iterable[BenchmarkRun]) -> list[Path]:
    """What a record says already stays."""
    here = _here()
    arch = os.environ.get("ARCH_NAME")
    card = {"card_type": arch if arch in _CARDS else "unknown", "dram_size": ""}

    def completed(run: BenchmarkRun) -> bytes:
        lacking = {field: value for field, value in here.items() if getattr(run, field) is None}
        whole = structs.replace(run, **lacking, device_info=card | (run.device_info or {}))
        return json_bytes(to_builtins(whole))

    return write_records(folder, ((run.run_start_ts, completed(run)) for run in runs))


def _here() -> dict[str, Any]:
    """From GitHub's variables, or at a desk from git and the host."""
    env = {name: value for name, value in os.environ.items() if value}
    repo, run = env.get("GITHUB_REPOSITORY"), env.get("GITHUB_RUN_ID", "")
    server = env.get("GITHUB_SERVER_URL", "https://github.com")
    return {
        "git_repo_name": repo,
        "git_commit_hash": env.get("GITHUB_SHA") or head_commit(),
        "git_branch_name": env.get("GITHUB_REF_NAME") or head_branch(),
        "github_pipeline_id": int(run) if run.isdecimal() else None,
        "github_pipeline_link": f"{server}/{repo}/actions/runs/{run}" if repo and run else None,
        "user_name": env.get("GITHUB_TRIGGERING_ACTOR") or env.get("USER"),
        "docker_image": "",
        "device_hostname": env.get("RUNNER_NAME") or platform.node(),
        "device_ip": "",
    }


def head_branch() -> str | None:
    """None outside git, and when HEAD is detached."""
    return ask("branch", "--show-current") or None
