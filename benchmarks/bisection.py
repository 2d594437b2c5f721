"""How often bisect names the right commit, and at what cost, beside `git bisect run`.

Run it with `make bench-bisect`. Its figures are in docs/reference/accuracy.md.

Each case is 200 searches of 64 commits, on made-up samples. The search was not tuned on these
seeds. Builds and samples are means, and include the two ends. git is given the true midpoint of the
step as its threshold, and either one sample a commit or the median of nine.

A file here cannot be called bisect.py: it would hide Python's own module from every benchmark.
"""

import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

from tenspeed.bisect.search import search

COMMITS, TRIALS = 64, 200
FIRST_SEED = 1_000_000  # the search was tuned on seeds below 10,000
PEER_SAMPLES = 1, 9  # of a commit; their median is held against the threshold


@dataclass(frozen=True)
class Case:
    steps: tuple[float, ...] = (0.03,)
    noise: float = 0.01
    spikes: float = 0.05  # the share of samples
    spike_size: tuple[float, float] = (0.05, 0.5)
    skewed: bool = False
    broken: float = 0  # the share of commits, other than those on either side of a step


CASES = {
    "3% step, 1% noise, 5% spikes": Case(),
    "No step": Case(steps=()),
    "No spikes": Case(spikes=0),
    "10% spikes": Case(spikes=0.1),
    "20% spikes": Case(spikes=0.2),
    "Spikes of 2 to 6%, like the step": Case(spike_size=(0.02, 0.06)),
    "Skewed noise (exponential)": Case(skewed=True),
    "2% noise": Case(noise=0.02),
    "3% noise": Case(noise=0.03),
    "30% step": Case(steps=(0.3,)),
    "3% speed-up": Case(steps=(-0.03,)),
    "Two steps of 3%; either is right": Case(steps=(0.03, 0.03)),
    "A fifth of commits do not build": Case(broken=0.2),
}


class Range:
    """Made-up commits, of which 0 is the good one. It counts what is asked of it."""

    def __init__(self, case, seed):
        self.case, self.random = case, random.Random(seed)
        self.culprits = self.random.sample(range(1, COMMITS + 1), len(case.steps))
        needed = {0, COMMITS, *self.culprits, *(n - 1 for n in self.culprits)}
        self.broken = {n for n in range(COMMITS) if self.random.random() < case.broken} - needed
        self.built, self.builds, self.samples = None, 0, 0

    def value(self, commit):
        case, draw = self.case, self.random
        steps = sum(s for s, at in zip(case.steps, self.culprits, strict=True) if commit >= at)
        noise = case.noise * (draw.expovariate(1) - 1 if case.skewed else draw.gauss(0, 1))
        spike = draw.uniform(*case.spike_size) if draw.random() < case.spikes else 0
        return (1 + steps) * (1 + noise) * (1 + spike)

    def measure(self, commit):
        self.builds += commit != self.built
        self.built = commit
        self.samples += commit not in self.broken
        return None if commit in self.broken else self.value(commit)


def ours(made):
    found = search(COMMITS, made.measure)
    return found.after if found.verdict == "found" else None


class GitBisect:
    """The real `git bisect run`, given the best threshold: halfway up the true first step."""

    def __init__(self, folder):
        self.folder = folder
        self.git("init", "--quiet")
        for n in range(COMMITS + 1):
            self.git("commit", "--quiet", "--allow-empty", "--message", str(n))
        self.commits = self.git("rev-list", "--reverse", "HEAD").split()

    def git(self, *words):
        who = "-c", "user.name=Made Up", "-c", "user.email=made-up@example.com"
        command = ["git", "-C", self.folder, *who, *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout

    def __call__(self, made, samples):
        step = made.case.steps[0] if made.case.steps else Case.steps[0]
        lines = []
        for n, commit in enumerate(self.commits):
            moved = (median(made.value(n) for _ in range(samples)) - 1) / step > 0.5
            lines.append(f"{commit}) exit {125 if n in made.broken else int(moved)};;")
        script = Path(self.folder, "judge.sh")
        script.write_text(f"read at <.git/BISECT_HEAD; case $at in {' '.join(lines)} esac")
        self.git("bisect", "start", "--no-checkout", self.commits[-1], self.commits[0])
        said = self.git("bisect", "run", "sh", script)
        made.builds = said.count("running ")
        named = [line[:40] for line in said.splitlines() if "is the first bad commit" in line]
        self.git("bisect", "reset")
        return self.commits.index(named[0]) if named else None


def score(case, seeds, bisect, *arguments):
    """The shares that are right and wrong, and the mean builds and samples."""
    rows = []
    for seed in seeds:
        made = Range(case, seed)
        named = bisect(made, *arguments)
        right = named in made.culprits
        rows.append((right, named is not None and not right, made.builds, made.samples))
    return [fmean(column) for column in zip(*rows, strict=True)]


def main(first_seed):
    seeds = range(first_seed, first_seed + TRIALS)
    peers = "".join(f" git, {n} a commit: right | Builds |" for n in PEER_SAMPLES)
    print(f"| Case | Right | Wrong | Builds | Samples |{peers}")
    print("| --- " * (5 + 2 * len(PEER_SAMPLES)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        peer = GitBisect(folder)
        for name, case in CASES.items():
            right, wrong, builds, samples = score(case, seeds, ours)
            cells = [name, f"{right:.1%}" if case.steps else "-", f"{wrong:.1%}"]
            cells += [f"{builds:.1f}", f"{samples:.1f}"]
            for n in PEER_SAMPLES:
                right, wrong, builds, _ = score(case, seeds, peer, n)
                cells += [f"{right:.1%}" if case.steps else f"{wrong:.1%} wrong", f"{builds:.1f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else FIRST_SEED)
