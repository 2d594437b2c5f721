"""Mutation testing: what share of small faults, put into the code at random, do the tests catch?

    make bench-mutation
    python benchmarks/mutation.py -n 40 --seed 2 src/tenspeed/cost --tests tests/cost
    python benchmarks/mutation.py src/tenspeed/cost/matmul.py:40-60 src/tenspeed/cost/conv.py:12

Mutations come from cosmic-ray's operators, one for each site: `+` to `-`, `<` to `<=` or `>=`,
`and` to `or`, a number to one more or less. Type annotations and decorators are left alone. Each
is applied to a temporary copy of the project, and is killed if a test then fails or hangs.

Only the tests that run the mutated line are tried, quickest first. Which those are is recorded
with coverage, in a run that must pass, and cached in build/ until that test file or a mutated
file changes. Every test that killed a mutant must also pass on the code as it is.
"""

import argparse
import ast
import copy
import hashlib
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
from dataclasses import dataclass
from importlib import import_module, util
from pathlib import Path

import coverage
import hypothesis
import parso
import pytest
from cosmic_ray.ast import ast_nodes
from cosmic_ray.plugins import get_operator

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "build/mutation.json"
STRUCTURE = [
    *("passes", "eager", "holes", "order", "layers", "cuts", "repeats"),
    *("regions", "scope", "merge", "rows", "stale", "phases", "submeshes", "aside"),
]
SOURCES = [
    *(f"src/tenspeed/{folder}" for folder in ("cost", "explain/findings", "compare")),
    *(f"src/tenspeed/trace/{module}.py" for module in STRUCTURE),
]
TESTS = [f"tests/{folder}" for folder in ("trace", "cost", "explain", "compare")]
# Tests with these fixtures start other programs, which is too slow to repeat for each mutant.
SLOW_FIXTURES = {"rig_env", "peer", "visualizer_python", "postgres", "browser"}
# A test hangs if it takes this many times as long as it did, and this many seconds more.
HANG_FACTOR, HANG_SECONDS = 10, 20
MAX_BYTES = 4 << 30  # a mutant's endless loop must not use up the machine's memory

BINARY = "Add_Sub Sub_Add Mul_Div Div_Mul FloorDiv_Mul Mod_FloorDiv Pow_Mul BitOr_BitAnd"
BINARY += " BitAnd_BitOr LShift_RShift RShift_LShift"
COMPARISON = "Eq_NotEq NotEq_Eq Lt_LtE Lt_GtE LtE_Lt LtE_Gt Gt_GtE Gt_LtE GtE_Gt GtE_Lt"
COMPARISON += " Is_IsNot IsNot_Is"
KEYWORD = "TrueWithFalse FalseWithTrue AndWithOr OrWithAnd BreakWithContinue ContinueWithBreak"
OPERATORS = [
    *(f"ReplaceBinaryOperator_{name}" for name in BINARY.split()),
    *(f"ReplaceComparisonOperator_{name}" for name in COMPARISON.split()),
    *(f"ReplaceUnaryOperator_Delete_{name}" for name in ("USub", "Invert", "Not")),
    *(f"Replace{name}" for name in KEYWORD.split()),
    "NumberReplacer",
]


@dataclass(frozen=True)
class Mutation:
    path: str
    line: int
    node: object  # of parso's tree
    operator: object
    index: int  # among the changes that the operator can make to this node

    def source(self):
        """The whole file, mutated."""
        node = copy.deepcopy(self.node)  # with its parents, so the whole tree
        parent, root = node.parent, node.get_root_node()
        place = next(n for n, child in enumerate(parent.children) if child is node)
        parent.children[place] = self.operator.mutate(node, self.index)
        return root.get_code()


def is_unpacking(node):
    """cosmic-ray takes the stars of `f(*args, **more)` for arithmetic."""
    return node in ("*", "**") and node.parent.type not in ("term", "power")


def is_declaration(node):
    """Whether a node is in a type annotation or a decorator."""
    while parent := node.parent:
        if (
            parent.type == "decorator"
            or parent.type == "tfpdef"
            or (parent.type == "annassign" and node is parent.children[1])
            or (parent.type == "funcdef" and node is parent.annotation)
        ):
            return True
        node = parent
    return False


def files(folder):
    found = sorted(Path(folder).rglob("*.py")) if Path(folder).is_dir() else [Path(folder)]
    return [str(path) for path in found if "views" not in path.parts]


def sites(source):
    """For each site in `path` or `path:first-last`, the mutations that are possible there."""
    name, _, span = source.partition(":")
    first, _, last = span.partition("-")
    operators = [get_operator(f"core/{operator}")() for operator in OPERATORS]
    found = {}
    for path in files(name):
        for node in ast_nodes(parso.parse(Path(path).read_text())):
            for operator in operators:
                for index, (start, _) in enumerate(operator.mutation_positions(node)):
                    wanted = not span or int(first) <= start[0] <= int(last or first)
                    if wanted and not is_declaration(node) and not is_unpacking(node):
                        mutation = Mutation(path, start[0], node, operator, index)
                        found.setdefault((path, start), []).append(mutation)
    return list(found.values())


def run_pytest(paths, plugin):
    """Whether the tests pass. A fork saves importing the libraries again."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
        with Path("pytest.log").open("w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        flags = ["-xq", "--assert=plain", "--tb=line", f"--basetemp={Path('tmp').absolute()}"]
        code = pytest.main([*flags, *paths], [plugin])
        sys.stdout.flush()
        os._exit(code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED))
    finally:
        os._exit(1)


def must_pass(paths, plugin):
    if not run_pytest(paths, plugin):
        sys.exit(f"{Path('pytest.log').read_text()}\nThe tests fail with no mutation. Mend them.")


class Recorder:
    """A pytest plugin that records each test's time, and the lines that it runs."""

    def __init__(self):
        self.seconds = {}
        self.coverage = coverage.Coverage(str(Path("lines.db").absolute()), source=["src"])

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if not SLOW_FIXTURES & set(item.fixturenames)]
        self.coverage.start()

    def pytest_runtest_logstart(self, nodeid):
        self.coverage.switch_context(nodeid)
        # A cached result would hide the lines behind it from all but the first test.
        for name, module in list(sys.modules.items()):
            for value in vars(module).values() if name.startswith("tenspeed") else ():
                if hasattr(type(value), "cache_clear"):
                    value.cache_clear()

    def pytest_runtest_logreport(self, report):
        self.seconds[report.nodeid] = self.seconds.get(report.nodeid, 0) + report.duration

    def pytest_unconfigure(self):
        self.coverage.stop()
        self.coverage.save()
        Path("seconds.json").write_text(json.dumps(self.seconds))


class Selection:
    """A pytest plugin that runs some tests, quickest first, and notes the last that it began."""

    def __init__(self, seconds):
        self.seconds, self.last = seconds, Path("last.txt").absolute()
        self.last.write_text("")

    def pytest_collection_modifyitems(self, items):
        chosen = [item for item in items if item.nodeid in self.seconds]
        items[:] = sorted(chosen, key=lambda item: self.seconds[item.nodeid])

    def pytest_load_initial_conftests(self):
        signal.alarm(HANG_FACTOR * HANG_SECONDS)  # importing can hang too

    def pytest_runtest_logstart(self, nodeid):
        self.last.write_text(nodeid)
        signal.alarm(HANG_SECONDS + int(HANG_FACTOR * self.seconds[nodeid]))


def recorded_tests(test_files, sources):
    """Each test's `seconds`, and the `lines` that it runs in each file."""
    paths = files("src") + test_files
    digests = {path: hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths}
    cache = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    stale = [
        file
        for file in test_files
        if file not in cache
        or any(cache[file]["digests"].get(path) != digests[path] for path in (file, *sources))
    ]
    if stale:
        print(f"Recording the lines that {len(stale)} test files run", flush=True)
        must_pass(stale, Recorder())
        seconds = json.loads(Path("seconds.json").read_text())
        tests = {test: {"seconds": seconds[test], "lines": {}} for test in seconds}
        data = coverage.CoverageData("lines.db")
        data.read()
        for path in data.measured_files():
            name = os.path.relpath(path)
            for line, contexts in data.contexts_by_lineno(path).items():
                for test in tests.keys() & contexts:
                    tests[test]["lines"].setdefault(name, []).append(line)
        for file in stale:
            own = {test: ran for test, ran in tests.items() if test.startswith(f"{file}::")}
            cache[file] = {"digests": digests, "tests": own}
        CACHE.parent.mkdir(exist_ok=True)
        CACHE.write_text(json.dumps(cache))
    return {test: ran for file in test_files for test, ran in cache[file]["tests"].items()}


def covering(mutation, tests):
    """The seconds of each test that runs the mutated statement.

    A statement outside any function's body runs at import, so any test of its module may feel it.
    """
    tree = ast.parse(Path(mutation.path).read_text())
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    spans = [
        range(node.lineno, node.end_lineno + 1)
        for function in functions
        for node in ast.walk(function)
        if isinstance(node, ast.stmt) and node is not function
    ]
    whole_file = range(tree.body[-1].end_lineno + 1)
    lines = set(min((s for s in spans if mutation.line in s), key=len, default=whole_file))
    return {
        test: ran["seconds"]
        for test, ran in tests.items()
        if lines.intersection(ran["lines"].get(mutation.path, ()))
    }


def write_source(path, text):
    Path(path).write_text(text)
    # Python would trust its bytecode for a file of the same size, written in the same second.
    Path(util.cache_from_source(path)).unlink(missing_ok=True)


def measure(options):
    draw = random.Random(options.seed)
    every = [site for source in options.sources for site in sites(source)]
    drawn = [draw.choice(site) for site in draw.sample(every, min(options.n, len(every)))]
    test_files = [file for folder in options.tests for file in files(folder) if "/test_" in file]
    tests = recorded_tests(test_files, {site[0].path for site in every})
    killers, survivors = {}, 0
    for mutation in sorted(drawn, key=lambda m: (m.path, m.line)):
        original, mutated = Path(mutation.path).read_text(), mutation.source()
        compile(mutated, mutation.path, "exec")  # a syntax error is no kill
        selection = Selection(covering(mutation, tests))
        paths = sorted({test.partition("::")[0] for test in selection.seconds})
        write_source(mutation.path, mutated)
        survived = not paths or run_pytest(paths, selection)
        write_source(mutation.path, original)
        if survived:
            survivors += 1
            pairs = zip(original.splitlines(), mutated.splitlines(), strict=False)
            before, after = next((a.strip(), b.strip()) for a, b in pairs if a != b)
            print(f"{mutation.path}:{mutation.line} survived {len(selection.seconds)} tests")
            print(f"     {before}\n  -> {after}", flush=True)
        elif killer := selection.last.read_text():
            killers[killer] = selection.seconds[killer]
    must_pass(test_files, Selection(killers))
    killed = len(drawn) - survivors
    print(f"Killed {killed} of {len(drawn)} ({killed / max(len(drawn), 1):.0%})", end=", ")
    print(f"drawn from {len(every)} sites with seed {options.seed}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="*", default=SOURCES, help="from the project's root")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="folders or files")
    parser.add_argument("-n", type=int, default=100, help="how many mutations to draw")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    # Imported, but never used before the fork: polars' threads would not survive it.
    for library in ("numpy", "polars", "psycopg", "rich.console", "jinja2", "yaml", "click"):
        import_module(library)
    hypothesis.settings.register_profile("no shrinking", phases=["explicit", "generate"])
    hypothesis.settings.load_profile("no shrinking")
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project").resolve()
        shutil.copytree(ROOT, project, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
        Path(folder, "shared").symlink_to(ROOT.parent / "shared")  # the real traces, if any
        os.chdir(project)
        os.environ["PYTHONPATH"] = str(project / "src")
        sys.path.insert(0, str(project / "src"))
        sys.dont_write_bytecode = False
        measure(options)


if __name__ == "__main__":
    main()
