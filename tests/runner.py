"""Runs a workflow's jobs in a shell, one after another, by the rules that GitHub documents.

It knows only what our action and examples use. Containers are ignored. Other people's actions, and
tt-metal's build, are stood in for by what they do to files.
"""

import fnmatch
import itertools
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from made import git

EXPRESSION = re.compile(r"\$\{\{(.*?)}}")
TOKEN = re.compile(r"'[^']*'|&&|\|\||!(?!=)|[a-z]+(?:\.[\w-]+)+|\bmatrix\b")
BUILD_OUTPUTS = {
    "build-artifact-name": "TTMetal_build_any_profiler_9",
    "wheel-artifact-name": "ttnn-dist-9",
    "dev-docker-image": "made-up",
}


def evaluate(expression, context):
    def python(found):
        word = found[0]
        operators = {"&&": " and ", "||": " or ", "!": " not "}
        return word if word[0] == "'" else operators.get(word) or f"get({word!r})"

    def get(path):
        value = context
        for name in path.split("."):
            value = (value or {}).get(name)
        return value

    functions = {"get": get, "fromJSON": json.loads, "toJSON": json.dumps}
    functions |= {"always": lambda: True, "cancelled": lambda: False}
    functions["hashFiles"] = lambda pattern: "".join(map(str, context["workspace"].glob(pattern)))
    return eval(TOKEN.sub(python, expression).strip(), functions)


def expand(values, context):
    def text(found):
        value = evaluate(found[1], context)
        return "" if value is None else str(value)

    return {name: EXPRESSION.sub(text, str(value)) for name, value in values.items()}


def is_due(thing, context, ok):
    condition = EXPRESSION.sub(r"\1", thing.get("if", "True"))
    return (ok or re.search("always|cancelled", condition)) and evaluate(condition, context)


def combinations(job, context):
    axes = {
        name: evaluate(EXPRESSION.sub(r"\1", values), context)
        if isinstance(values, str)
        else values
        for name, values in job.get("strategy", {}).get("matrix", {}).items()
    }
    more = axes.pop("include", [])
    if not axes:
        return more or [None]
    rows = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    for row, extra in itertools.product(rows, more):
        if all(row[name] == extra[name] for name in extra.keys() & axes.keys()):
            row |= extra
    return rows


def pairs(path):
    found = re.findall(r"^([\w-]+)(?:=(.*?)$|<<(\w+)\n(.*?)\n\3$)", path.read_text(), re.M | re.S)
    return {name: line or lines for name, line, _, lines in found}


class Runner:
    """With no `origin`, it runs no script, and follows only the artifacts' names."""

    def __init__(self, origin=None, ref="main", tools=None, **context):
        self.origin, self.ref, self.tools, self.context = origin, ref, tools, context
        self.folder = Path(tempfile.mkdtemp(dir=".")).absolute()
        self.artifacts, self.caches, self.log = {}, {}, ""

    def run(self, text):
        """Whether each job passed; None if it was skipped."""
        passed, needs = {}, {}
        for name, job in yaml.safe_load(text)["jobs"].items():
            before = job.get("needs", [])
            before = [before] if isinstance(before, str) else before
            context = self.context | {"needs": {one: needs[one] for one in before}}
            passed[name], needs[name] = None, {}
            if not is_due(job, context, all(passed[one] for one in before)):
                continue
            if "uses" in job:
                passed[name], needs[name] = True, {"outputs": self.build(job)}
                continue
            passed[name] = True
            for index, row in enumerate(combinations(job, context)):
                own = context | {"matrix": row, "strategy": {"job-index": index}, "steps": {}}
                passed[name] &= self.job(name, job, own)
                needs[name] = {"outputs": expand(job.get("outputs", {}), own)}
        return passed

    def build(self, job):
        assert job["secrets"] == "inherit"
        assert job["permissions"]["packages"] == "write"
        self.artifacts[BUILD_OUTPUTS["build-artifact-name"]] = {"ttm_any.tar.zst": b""}
        if job["with"].get("build-inplace-wheel"):
            self.artifacts[BUILD_OUTPUTS["wheel-artifact-name"]] = {"ttnn.whl": b""}
        return BUILD_OUTPUTS

    def job(self, name, job, context):
        temp = Path(tempfile.mkdtemp(dir=self.folder))
        self.workspace = context["workspace"] = temp / "workspace"
        self.workspace.mkdir()
        context["github"] = context.get("github", {}) | {"workspace": self.workspace}
        self.env = os.environ | {"RUNNER_TEMP": str(temp), "RUNNER_TOOL_CACHE": str(self.tools)}
        self.env |= {"GITHUB_ACTIONS": "true", "GITHUB_JOB": name}
        self.env |= {"GIT_CONFIG_GLOBAL": str(temp / "gitconfig")}
        (temp / "gitconfig").write_text("[protocol.file]\nallow = always\n")  # for submodules
        assert job["runs-on"] and all(expand({0: job["runs-on"]}, context).values())
        return self.steps(job["steps"], context, expand(job.get("env", {}), context))

    def steps(self, steps, context, outer_env):
        ok = True
        for step in steps:
            if is_due(step, context, ok):
                passed, outputs = self.step(step, context, outer_env)
                context["steps"][step.get("id")] = {"outputs": outputs}
                ok &= passed
        return ok

    def step(self, step, context, env):
        env = env | expand(step.get("env", {}), context)
        given = expand(step.get("with", {}), context)
        if "run" in step:
            return self.shell(expand(step, context)["run"], env) if self.origin else (True, {})
        if step["uses"] == "./tenspeed":
            return self.composite(given, context, env)
        stand_in = re.sub(r"\W", "_", step["uses"].partition("@")[0].rpartition("/")[2])
        return True, getattr(self, stand_in)(given) or {}

    def shell(self, script, env):
        names = "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH"
        files = {name: self.folder / name for name in names}
        for path in files.values():
            path.write_text("")
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.workspace,
            env=self.env | env | files,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(f"$ {script}\n{done.stdout}")
        self.log += done.stdout
        self.env |= pairs(files["GITHUB_ENV"])
        added = files["GITHUB_PATH"].read_text().splitlines()
        self.env["PATH"] = ":".join([*added, self.env["PATH"]])
        return done.returncode == 0, pairs(files["GITHUB_OUTPUT"])

    def composite(self, given, context, env):
        if not self.origin:
            rows = [{"runs_on": ["a"], "sku": "b", "name": name} for name in "cd"]
            return True, {"matrix": json.dumps(rows)}
        home = self.workspace / "tenspeed"
        action = yaml.safe_load((home / "action.yml").read_text())
        defaults = expand({name: one["default"] for name, one in action["inputs"].items()}, context)
        own = context | {"inputs": defaults | given, "steps": {}}
        ok = self.steps(action["runs"]["steps"], own, env | {"GITHUB_ACTION_PATH": str(home)})
        return ok, expand({name: one["value"] for name, one in action["outputs"].items()}, own)

    def checkout(self, given):
        assert given["submodules"] in ("True", "recursive")  # or there is no ./tenspeed
        if self.origin:
            git("init", cwd=self.workspace)
            git("remote", "add", "origin", self.origin.as_uri(), cwd=self.workspace)
            git("fetch", "--depth=1", "origin", self.ref, cwd=self.workspace)
            git("checkout", "-B", "main", "FETCH_HEAD", cwd=self.workspace)
            git("submodule", "update", "--init", cwd=self.workspace)

    def setup_python(self, given):
        assert given["python-version"] in ("3.10", "3.12")  # ttnn has no other wheels

    def setup_job(self, given):
        assert given["path"] == "."  # by default it is a folder that we do not check out to
        assert {given["build-artifact-name"], given["wheel-artifact-name"]} <= {*self.artifacts}

    def upload_artifact(self, given):
        assert given["name"] not in self.artifacts
        roots = [self.workspace / line for line in given["path"].splitlines() if line]
        found = [path for root in roots for path in (root, *root.rglob("*")) if path.is_file()]
        top = os.path.commonpath(roots)
        files = {str(path.relative_to(top)): path.read_bytes() for path in found}
        assert not re.search(r'[":<>|*?]', "".join([given["name"], *files]))
        if files or not self.origin:
            self.artifacts[given["name"]] = files

    def download_artifact(self, given):
        names = fnmatch.filter(self.artifacts, given["pattern"])
        assert names or self.origin
        for name in names:
            flat = given.get("merge-multiple") or len(names) == 1
            for file, content in self.artifacts[name].items():
                path = self.workspace / given["path"] / ("" if flat else name) / file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)

    def restore(self, given):
        if saved := self.caches.get(given["key"]):
            shutil.copytree(saved, given["path"], True, copy_function=os.link)
        return {"cache-hit": "true" if saved else ""}

    def save(self, given):
        assert given["key"] not in self.caches
        self.caches[given["key"]] = self.folder / given["key"]
        shutil.copytree(given["path"], self.folder / given["key"], True, copy_function=os.link)
