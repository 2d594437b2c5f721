"""One op in the terminal."""

from tenspeed.cost.beaten import MOST_PERCENT, RATES
from tenspeed.cost.estimate import error_sentence
from tenspeed.explain.op import OpView
from tenspeed.explain.views.arithmetic import arithmetic
from tenspeed.explain.views.counters import by_source
from tenspeed.explain.views.findings import finding_lines
from tenspeed.explain.views.sources import source_column
from tenspeed.ops.differences import phrases
from tenspeed.ops.names import short_name
from tenspeed.output.terminal import Column, heading, headline, paragraph, sections, table
from tenspeed.units import (
    UNKNOWN,
    count,
    duration,
    estimate,
    listing,
    numbered,
    percent,
    signed_percent,
    size,
)

_DIFFERENCES = 6  # of a twin
_SOURCE_WIDTH = 40  # characters that the other columns leave


def op_lines(view: OpView) -> list[str]:
    own = next(details for row, details in view.chips if row["id"] == view.op["id"])
    config = {name: str(value) for name, value in view.work.config.items()}
    steps = [line for step in arithmetic(view) for line in paragraph(step, "  ")]
    counters = {
        t: f"{v:g}" for t, c in view.trace.counters.items() if (v := view.op[c]) is not None
    }
    others = {title: cell for title, cell in own.columns.items() if title not in counters}
    simulated = {t: others.pop(t) for t in [*others] if view.trace.is_simulated(t)}
    measured = view.trace.measured
    title = "Findings that it is part of" + ("" if measured else ", with estimated savings")
    return sections(
        _summary(view),
        _source(view),
        finding_lines(
            view.findings,
            len(view.findings),
            title,
            duration if measured else estimate,
            all_code=True,
        ),
        _tensors(view),
        _makers(view),
        _twins(view),
        [heading("Floor and rates" if measured else "Floor"), *steps] if steps else [],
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
        if not view.trace.measured:
            time = f"Estimate {estimate(op['estimate_ns'])}" if op["estimate_ns"] else "No estimate"
            facts = ["Planned, not measured", time]
        elif op["kernel_ns"] is None:
            facts = [f"Untimed: its duration is {'impossible' if op['corrupt'] else 'blank'}"]
        if op["floor_percent"] is not None:
            facts.append(
                f"Floor {duration(op['floor_ns'])}, so {percent(op['floor_percent'])} efficiency"
            )
        if op["beats_floor"]:
            facts.append(f"It beats its floor of {duration(op['floor_ns'])}, so that is wrong")
        elif view.tuned_ns:
            facts.append(f"A tuned op takes about {duration(view.tuned_ns)}")
        facts += [
            f"Its {what} rate is over the peak, so its core count or shapes are wrong"
            for column, what in RATES.items()
            if (op[column] or 0) > MOST_PERCENT
        ]
        if op["shapes_doubtful"]:
            facts.append("Its shapes may be an earlier call's: profile with --no-op-info-cache")
        if op["cores"] is not None:
            facts.append(f"{op['cores']} of {op['available_cores'] or '?'} cores")
    if op["l1_bytes"] is not None and view.trace.plan:
        tensors = view.trace.plan.steps[op["step"]].l1_bytes
        facts.append(
            f"L1 in use {size(op['l1_bytes'])} on the fullest core: {size(tensors)} of tensors, "
            f"and {size(op['l1_bytes'] - tensors)} of its own buffers"
        )
    facts += [text for text in (op["fidelity"], op["loc"]) if text]
    if view.pass_number and len(view.trace.passes) > 1:
        kind = view.trace.passes[view.pass_number - 1].kind
        kind = f" ({kind})" if view.trace.measured or kind == "replay" else ""
        facts.append(f"Pass {view.pass_number} of {len(view.trace.passes)}{kind}")
    if op["region"]:
        facts.append(f"Region {op['region']}")
    if not view.trace.measured and len(view.repeats) > 1:
        facts.append(f"One of {count(len(view.repeats), 'call')} like it in the plan")
    if len(times := view.repeats.drop_nulls().sort().to_list()) > 1:
        facts.append(
            f"One of {count(len(times), 'call')} like it in the file, which take "
            f"{duration(times[0])} to {duration(times[-1])} "
            f"(median {duration(times[len(times) // 2])})"
        )
    title = f"ID {op['id']}: {op['name']} {op['shape']} ({op['category']})".replace("  ", " ")
    error = [] if view.trace.measured else paragraph(error_sentence(), hang="")
    return [*headline(title), *paragraph(". ".join(facts) + ".", hang=""), *error]


def _source(view: OpView) -> list[str]:
    """The call and its callers, the nearest first."""
    if view.op["place"] is None:
        return []
    place = view.trace.places[view.op["place"]]
    lines = headline(f"Source: {place.call}, called from")
    for frame in place.frames:
        lines += paragraph(f"{frame.label} in {frame.function}", "  ")
        lines += paragraph(frame.text, " " * 6)
    return lines


def _makers(view: OpView) -> list[str]:
    ops = view.makers.to_dicts()
    if not ops:
        return [] if view.op["reads"] is None else ["No op in the file made its inputs."]
    return table(
        Column("ID", [str(op["id"]) for op in ops]),
        Column("Reads the result of", [short_name(op["name"]) for op in ops], left=True),
        source_column([op["source"] for op in ops], _SOURCE_WIDTH),
    )


def _twins(view: OpView) -> list[str]:
    lines = [heading("The ops most like it, and what they have instead")] if view.twins else []
    for twin in view.twins:
        time = ""
        if twin.kernel_ns and view.op["kernel_ns"]:
            change = signed_percent(100 * (twin.kernel_ns / view.op["kernel_ns"] - 1))
            time = f" takes {duration(twin.kernel_ns)} ({change})"
        what = listing(phrases(twin.differences), _DIFFERENCES) or "it differs in no named setting"
        lines += paragraph(f"ID {twin.id}{time}: {what}", "  ")
    return lines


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
    if not view.trace.measured:
        return paragraph(f"It runs on {numbered('chip', [row['chip'] for row in rows])}.")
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
        Column("Estimate", [estimate(op["estimate_ns"]) for op in ops]),
        source_column([op["source"] for op in ops], _SOURCE_WIDTH),
    )


def _pairs(title: str, pairs: dict[str, str]) -> list[str]:
    lines = [line for key, value in pairs.items() for line in paragraph(f"{key}: {value}", "  ")]
    return [heading(title), *lines] if lines else []
