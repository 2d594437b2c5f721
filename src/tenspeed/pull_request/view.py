"""What a gate says besides its diff."""

from tenspeed.output import markdown
from tenspeed.output.terminal import headline, paragraph, sections
from tenspeed.pull_request.sides import Sides


def failures(sides: Sides) -> list[str]:
    return [
        f"On the {side.name}, {side.commit[:8]}: {side.failure}"
        for side in (sides.branch, sides.base)
        if side.failure
    ]


def _title(sides: Sides) -> str:
    if not sides.branch.failure:
        return "Not compared: the workload runs on the branch, but not on the base"
    if sides.base.failure:
        return "Failed: the workload runs on neither the branch nor the base"
    return "Failed: the workload runs on the base, but not on the branch"


def failure_lines(sides: Sides) -> list[str]:
    return sections(headline(_title(sides)), *map(paragraph, failures(sides)))


def failure_markdown(sides: Sides) -> bytes:
    told = ([markdown.text(failure[:2000])] for failure in failures(sides))
    return markdown.page(_title(sides), told, sides.warnings)


def commits_markdown(sides: Sides) -> bytes:
    lines = [f"Before is the base, {sides.base.commit[:8]}. After is {sides.branch.commit[:8]}."]
    lines += (f"\n**Warning:** {markdown.text(warning[:2000])}" for warning in sides.warnings)
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")
