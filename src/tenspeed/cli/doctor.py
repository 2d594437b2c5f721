import sys

import click

from tenspeed.cli import measuring, options


@click.command()
@measuring.python
@options.as_json
def doctor(python: str | None, as_json: bool) -> None:
    """Say what this machine lacks for profiling and planning, and how to get it.

    It exits 1 if anything that profiling needs is lacking. Reading traces needs none of it.

    \b
    tenspeed doctor --python python_env/bin/python
    """
    from tenspeed.errors import TenspeedError
    from tenspeed.measure.machine import Need, hardware, software
    from tenspeed.measure.planning import planning_need
    from tenspeed.measure.view import doctor_json, doctor_lines
    from tenspeed.output import terminal

    try:
        found = software(python)
        needs = [Need("Python", f"{found.versions['python']}, {found.python}", ""), *found.needs]
        planning = planning_need(found)
    except TenspeedError as error:
        planning = Need("planning", None, "It needs a Python that has ttnn.", optional=True)
        needs = [Need("Python", None, str(error))]
    needs += hardware()
    terminal.answer(
        doctor_json([*needs, planning]) if as_json else doctor_lines(needs, planning), []
    )
    if not all(need.found or need.optional for need in needs):
        sys.exit(1)
