"""One op in the terminal."""

from tenspeed.explain.op import OpView
from tenspeed.explain.views.arithmetic import arithmetic
from tenspeed.explain.views.counters import by_source
from tenspeed.explain.views.findings import compilation_lines, finding_lines, to_fix
from tenspeed.ops.names import short_name
from tenspeed.output.terminal import Column, heading, headline, paragraph, sections, table
from tenspeed.units import UNKNOWN, count, duration, percent


def op_lines(view: OpView) -> list[str]:
    own = next(details for row, details in view.chips if row["id"] == view.op["id"])
    config = {name: str(value) for name, value in view.work.config.items()}
    steps = [line for step in arithmetic(view) for line in paragraph(step, "  ")]
    counters = {
        t: f"{v:g}" for t, c in view.trace.counters.items() if (v := view.op[c]) is not None
    }
    others = {title: cell for title, cell in own.columns.items() if title not in counters}
    simulated = {t: others.pop(t) for t in [*others] if view.trace.is_simulated(t)}
    return sections(
        _summary(view),
        finding_lines(to_fix(view.findings), len(view.findings), "Findings that it is part of"),
        compilation_lines(view.findings),
        _tensors(view),
        [heading("Floor and rates"), *steps] if steps else [],
        *(_pairs(source, pairs) for source, pairs in by_source(counters | simulated).items()),
        _pairs("Configuration", config),
        _chips(view),
        _neighbours(view),
        _pairs("Attributes", view.description.attributes),
        _pairs(f"Other columns of row {view.op['id']}", others),
    )


def _summary(view: OpView) -> list[str]:
    op = view.op
    if op["kind"] == "host":
        facts = [f"Ran on the host for {duration(op['host_ns'])}"]
    else:
        whose = "" if op["chips"] == 1 else f", the slowest of {op['chips']} chips"
        if op["chips"] > 1 and op["collective"]:
            whose = f", the mean of {op['chips']} chips"
        facts = [f"Kernel {duration(op['kernel_ns'])}{whose}"]
        if op["kernel_ns"] is None:
            facts = [f"Untimed: its duration is {'impossible' if op['corrupt'] else 'blank'}"]
        if op["floor_percent"] is not None:
            facts.append(
                f"Floor {duration(op['floor_ns'])}, so {percent(op['floor_percent'])} efficiency"
            )
        if op["beats_floor"]:
            facts.append(f"It beats its floor of {duration(op['floor_ns'])}, so that is wrong")
        elif view.tuned_ns:
            facts.append(f"A tuned op takes about {duration(view.tuned_ns)}")
        if op["shapes_doubtful"]:
            facts.append("Its shapes may be an earlier call's: profile with --no-op-info-cache")
        if op["cores"] is not None:
            facts.append(f"{op['cores']} of {op['available_cores'] or '?'} cores")
    facts += [text for text in (op["fidelity"], op["loc"]) if text]
    if view.pass_number and len(view.trace.passes) > 1:
        kind = view.trace.passes[view.pass_number - 1].kind
        facts.append(f"Pass {view.pass_number} of {len(view.trace.passes)} ({kind})")
    if op["region"]:
        facts.append(f"Region {op['region']}")
    if len(view.repeats) > 1:
        times = view.repeats.sort().to_list()
        facts.append(
            f"One of {count(len(times), 'call')} like it in the file, which take "
            f"{duration(times[0])} to {duration(times[-1])} "
            f"(median {duration(times[len(times) // 2])})"
        )
    title = f"ID {op['id']}: {op['name']} {op['shape']} ({op['category']})".replace("  ", " ")
    return [*headline(title), *paragraph(". ".join(facts) + ".", hang="")]


def _tensors(view: OpView) -> list[str]:
    sides = {"input": view.description.inputs, "output": view.description.outputs}
    named = {f"{side} {n}": t for side, tensors in sides.items() for n, t in enumerate(tensors)}
    if not named:
        return []
    tensors = named.values()
    padded = [t.padded_shape if t.padded_shape != t.shape else () for t in tensors]
    return table(
        Column("Tensor", list(named), left=True),
        Column("Shape", ["x".join(map(str, t.shape)) for t in tensors], left=True),
        Column("Padded", ["x".join(map(str, shape)) for shape in padded], left=True),
        Column("Type", [t.dtype for t in tensors], left=True),
        Column("Layout", [t.layout for t in tensors], left=True),
        Column("Memory", [t.memory for t in tensors], left=True),
        Column("Bytes", [UNKNOWN if t.bytes is None else f"{t.bytes:,.0f}" for t in tensors]),
    )


def _chips(view: OpView) -> list[str]:
    if view.op["kind"] == "host":
        return []
    rows = [row for row, _ in view.chips]
    times = [details.processors_ns for _, details in view.chips]
    processors = dict.fromkeys(name for chip in times for name in chip)
    return table(
        Column("Chip", [str(row["chip"]) for row in rows]),
        Column("ID", [str(row["id"]) for row in rows]),
        Column("Kernel", [duration(row["kernel_ns"]) for row in rows]),
        Column("Gap", [duration(row["gap_ns"]) for row in rows]),
        *(Column(name, [duration(chip.get(name)) for chip in times]) for name in processors),
    )


def _neighbours(view: OpView) -> list[str]:
    ops = view.neighbours.to_dicts()
    ids, names = [], []
    for op in ops:
        ids.append(f"> {op['id']}" if op["id"] == view.op["id"] else str(op["id"]))
        name = short_name(op["name"])
        names.append(f"{name} (signpost)" if op["kind"] == "signpost" else name)
    return table(
        Column("ID", ids),
        Column("Neighbours", names, left=True),
        Column("Shape", [op["shape"] for op in ops], left=True),
        Column("Kernel", [duration(op["kernel_ns"]) for op in ops]),
        Column("Gap", [duration(op["gap_ns"]) for op in ops]),
    )


def _pairs(title: str, pairs: dict[str, str]) -> list[str]:
    lines = [line for key, value in pairs.items() for line in paragraph(f"{key}: {value}", "  ")]
    return [heading(title), *lines] if lines else []
