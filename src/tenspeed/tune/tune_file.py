"""The pytest file of `tune`: a case for each call as it is, and for each candidate."""

from collections.abc import Callable, Sequence

from tenspeed.calls.code import Name, wrapped
from tenspeed.tune import script
from tenspeed.tune.script import INDENT
from tenspeed.tune.trials import Trial, TunedCall

MARK = "`tenspeed tune` wrote this."
_HELPERS = "on_host", "hold_l1", "uploaded", "first_tensor", "output_of", "worst_piece", "compare"


def tune_file(subjects: Sequence[TunedCall], trials_of: Callable[[TunedCall], list[Trial]]) -> str:
    blocks, cases = [], []
    for subject in subjects:
        if trials := trials_of(subject):
            blocks += [_inputs(subject, trials), *(_variant(subject, one) for one in trials)]
        for one in trials:
            names = f"inputs_{subject.id}", f"call_{one.name}", f"call_{(one.before or one).name}"
            cases.append(wrapped((*map(Name, names),), f'"{one.name}": ', INDENT, ","))
    table = "\n".join(
        ["# Each has its inputs, its call and the original.", "CASES = {", *cases, "}"]
    )
    recorded = subjects[0].recorded
    about = (
        f"Calls of a model, and other ways to make them. {MARK}\n\n"
        f"{script.origin(recorded.index.plan)} The inputs are random and seeded.\n"
        "Each case must give the original's values. To time them on a card: tenspeed sweep FILE"
    )
    device, helpers = script.device_fixture(recorded.mesh), script.pasted(*_HELPERS)
    ending = script.pasted("call", "test_tune")
    return script.whole_file(about, [device, *blocks, table, helpers, ending])


def _inputs(subject: TunedCall, trials: Sequence[Trial]) -> str:
    """On the host, each with the memory that it goes to."""
    calls = [one.candidate.call for one in trials if not one.before]
    tensors = {one.name: one for call in calls for one in call.tensors}
    lines = [
        wrapped((script.host_tensor(one, calls), one.memory), f'"{name}": ', INDENT * 2, ",")
        for name, one in tensors.items()
    ]
    return "\n".join(
        [
            "@functools.lru_cache(maxsize=2)",
            f"def inputs_{subject.id}(seed):",
            script.where(subject.recorded),
            *[f"{INDENT}rng = np.random.default_rng(seed)"] * any("rng." in line for line in lines),
            f"{INDENT}tensors = {{",
            *lines,
            f"{INDENT}}}",
            f"{INDENT}return tensors, {(*subject.l1_beside,)}  # L1 above, in holes, and below",
        ]
    )


def _variant(subject: TunedCall, trial: Trial) -> str:
    """A function that does what is done once, and returns the call to time."""
    candidate = trial.candidate
    names = ", ".join(["device", *(one.name for one in candidate.call.tensors), "**_"])
    return "\n".join(
        [
            f"def call_{trial.name}({names}):",
            INDENT + script.comment(f"ID {subject.id}: {candidate.summary}"),
            *(wrapped(value, f"{name} = ", INDENT) for name, value in candidate.once.items()),
            wrapped(candidate.call, "return lambda: ", INDENT),
        ]
    )
