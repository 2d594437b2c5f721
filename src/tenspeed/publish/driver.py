"""Sweeps, traces and plans into the dashboard's git repository, whoever else is pushing to it."""

import json
import random
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tenspeed.drafts import draft_folder
from tenspeed.errors import TenspeedError
from tenspeed.formats.dashboard import DAILY_TESTBED, folder_of
from tenspeed.formats.sweep import parse_sweep, sweep_of
from tenspeed.history.formats.base import Given
from tenspeed.history.importing import import_paths, runs_in
from tenspeed.history.store.database import Refused
from tenspeed.history.store.log import FOLDER
from tenspeed.history.store.remote import PREFIX, Remote, advice
from tenspeed.history.workloads.importing import holds_model_run, no_workload
from tenspeed.measure.git import GitError, ask, git, is_branch, login_settings, without_login
from tenspeed.publish.tree import DAILY, SweepFile, Tree
from tenspeed.records import MAIN, UNKNOWN
from tenspeed.units import count, listing

_OTHER_TESTBED = re.compile("large|p1[05]0|n300", re.IGNORECASE)  # in a file's name: not n150/small
_PUSH_TRIES = 50  # a try fails only when someone else's push landed first


@dataclass
class Published:
    branch: str = ""
    commit: str | None = None  # none if all was there already, or the push was refused
    files: list[dict[str, object]] = field(default_factory=list)  # `path`, and `latest`
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None
    runs: int = 0  # of models, that are new to the repository's store

    @property
    def lines(self) -> list[str]:
        if not self.commit:
            return [] if self.failure else [f"{self.branch} has all of it already."]
        listed = (
            f"  {one['path']}{' (the latest)' if one['latest'] else ''}" for one in self.files
        )
        runs = [f"  {count(self.runs, 'run')} in {FOLDER}/"] if self.runs else []
        return [
            f"Pushed {self.commit[:8]} to {self.branch}:",
            *([*listed, *runs] or ["  the site"]),
        ]


@dataclass(frozen=True)
class _Upload:
    folder: Path
    entry: SweepFile
    content: bytes
    warning: str | None


def publish(
    paths: Sequence[Path],
    repo: str,
    given: Given,
    *,
    to_branch: str | None = None,
    finish: Callable[[Path, str], None] | None = None,
) -> Published:
    """`finish` may add to the clone. It is also given the repository's store, as for --db."""
    if to_branch and not is_branch(to_branch):
        raise TenspeedError(f"{to_branch!r} is no name for a branch. Try results/new.")
    models = _models_among(paths, given, to_branch)
    sweeps = [path for path in paths if path not in models]
    if sweeps and given.testbed and not re.fullmatch("[^/]+/[^/]+", given.testbed):
        raise TenspeedError(f"--testbed {given.testbed}: give BOARD/SHAPE, such as n150/small.")
    uploads = sorted((_upload(path, given) for path in sweeps), key=lambda one: one.entry.time)
    recorded = _record(models, PREFIX + repo, given) if models else Published()
    if recorded.failure or not (uploads or finish):
        return recorded
    done = _push(uploads, repo, to_branch, finish)
    done.commit, done.runs = done.commit or recorded.commit, recorded.runs
    done.warnings += recorded.warnings
    return done


def _push(
    uploads: list[_Upload],
    repo: str,
    to_branch: str | None,
    finish: Callable[[Path, str], None] | None,
) -> Published:
    """Each try starts from a new clone, so nothing is ever merged."""
    for _ in range(_PUSH_TRIES):
        with draft_folder() as scratch:
            clone = Path(scratch, "clone")
            branch, tip = _clone(repo, clone, to_branch)
            done = _add(clone, uploads) if uploads else Published()
            done.branch = branch
            if finish:
                finish(clone, PREFIX + repo + (f"#{branch}" if to_branch and tip else ""))
            try:
                if commit := _commit(clone, uploads):
                    git("push", "--quiet", "origin", f"HEAD:refs/heads/{branch}", cwd=clone)
                done.commit = commit
                return done
            except GitError as error:
                fix = advice(error, "Check your rights, or give --to-branch for a pull request.")
                why = f"the push to {branch} was refused ({error})"
                done.failure = f"{without_login(repo)}: {why}. {fix}"
            time.sleep(random.uniform(0.2, 1))
            if _tip(clone, branch) in (tip, None):
                break
    return done


def _record(paths: Sequence[Path], store: str, given: Given) -> Published:
    """Traces and plans go into the repository's own store, which settles its races itself."""
    try:
        imported = import_paths(paths, store, given)
    except Refused as error:
        return Published(failure=str(error))
    if imported.broken:
        raise TenspeedError(imported.broken[0])
    with draft_folder() as scratch:
        remote = Remote(store, Path(scratch))
        tip = remote.tip()
    runs = imported.counts.total() - imported.counts["known"]
    return Published(remote.branch, tip if runs else None, warnings=imported.warnings, runs=runs)


def _models_among(paths: Sequence[Path], given: Given, to_branch: str | None) -> list[Path]:
    models = [*filter(holds_model_run, paths)]
    if models and not given.workload:
        raise no_workload(models[0])
    if not models and (given.workload or given.commit or given.time):
        raise TenspeedError(
            "--workload, --commit and --time are for a trace or a plan. Name one, or drop them."
        )
    if models and to_branch:  # two branches would number their log files alike
        raise TenspeedError(
            "A model's run cannot come by a pull request. Leave out --to-branch, or keep the "
            "store on a branch of its own: `history import --db git+URL#BRANCH`."
        )
    return models


def _upload(path: Path, given: Given) -> _Upload:
    run = next(iter(runs_in(path, given, lambda _: None)), None)
    if not (run and run.original):
        raise TenspeedError(f"{path}: it is no sweep result. Give the JSON that `sweep` wrote.")
    document = json.loads(run.original)
    sweep = parse_sweep(path, document)
    # The dashboard's scripts read neither a byte-order mark nor UTF-16.
    plain = json.detect_encoding(run.original) == "utf-8"
    content = run.original if plain else json.dumps(document, indent=2).encode()
    about = sweep.metadata if sweep.results else sweep_of(sweep.metadata, [], []).metadata
    unknown = run.testbed == UNKNOWN
    if unknown and (about.shape or _OTHER_TESTBED.search(path.name)):
        raise TenspeedError(f"{path}: it does not say which testbed it is of. Give --testbed.")
    testbed = DAILY_TESTBED if unknown else run.testbed
    older_route = unknown or (path.absolute().parent.name == DAILY.name and not given.testbed)
    daily = older_route and (testbed, run.branch) == (DAILY_TESTBED, MAIN)
    warning = f"{path.name} names no testbed, so it goes in as {DAILY_TESTBED}'s. See --testbed."
    folder = DAILY if daily else folder_of(testbed, run.branch)
    return _Upload(folder, SweepFile(path.name, about), content, warning if unknown else None)


def _clone(repo: str, clone: Path, to_branch: str | None) -> tuple[str, str | None]:
    """The branch to push, and what the remote said of it."""
    settings = ["core.symlinks=false", "core.autocrlf=false"]  # so that a file is just its bytes
    settings += login_settings()
    flags = ["--quiet", "--depth=1", "--origin=origin", *(f"--config={one}" for one in settings)]
    try:
        git("-c", f"init.defaultBranch={MAIN}", "clone", *flags, "--", repo, clone)
        branch = to_branch or git("symbolic-ref", "--short", "HEAD", cwd=clone)
        if not to_branch and not ask("rev-parse", "--verify", "HEAD", cwd=clone):
            branch = MAIN if _tip(clone, MAIN) else branch  # its HEAD names a branch that it lacks
        if tip := _tip(clone, branch):
            git("fetch", "--quiet", "--depth=1", "origin", f"refs/heads/{branch}", cwd=clone)
            git("checkout", "--quiet", "--detach", "FETCH_HEAD", cwd=clone)
    except GitError as error:
        raise TenspeedError(
            f"{without_login(repo)}: it cannot be cloned ({error}). {advice(error)}"
        ) from None
    return branch, tip


def _tip(clone: Path, branch: str) -> str | None:
    """Empty if there is no such branch, and None if the remote does not answer."""
    return ask("ls-remote", "origin", f"refs/heads/{branch}", cwd=clone)


def _add(clone: Path, uploads: list[_Upload]) -> Published:
    tree, done = Tree(clone / "data"), Published()
    newest: dict[Path, dict[str, object]] = {}
    for one in uploads:
        path, why = tree.add(one.folder, one.entry, one.content)
        done.files.append({"path": f"data/{path}", "latest": not why})
        if why:
            done.warnings.append(f"{one.entry.name} is not made the latest: {why}.")
        else:
            newest.get(one.folder, {})["latest"] = False
            newest[one.folder] = done.files[-1]
        done.warnings += filter(None, [one.warning])
    tree.write_indexes()
    if broken := [*map(str, tree.broken)]:
        done.warnings.append(f"The indexes leave out what is no sweep: {listing(broken, 3)}.")
    return done


def _commit(clone: Path, uploads: list[_Upload]) -> str | None:
    git("add", "--all", "--force", cwd=clone)
    if not git("status", "--porcelain", cwd=clone):
        return None
    nobody = ask("var", "GIT_AUTHOR_IDENT", cwd=clone) is None
    who = ["-c", "user.name=tenspeed", "-c", "user.email=tenspeed@localhost"] if nobody else []
    folders = listing(sorted({str(one.folder) for one in uploads}), 4)
    message = f"Add {count(len(uploads), 'sweep')} to {folders}" if uploads else "Renew the site"
    git(*who, "commit", "--quiet", f"--message={message}", cwd=clone)
    return git("rev-parse", "HEAD", cwd=clone)
