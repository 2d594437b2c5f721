"""One HTML file from a template, with its scripts and styles inside it."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

import jinja2

from tenspeed import units


def page(
    template: str, *, scripts: Sequence[str], styles: Sequence[str], **values: object
) -> bytes:
    """Paths are relative to the package. The page's policy runs only the script of this hash."""
    jinja = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    jinja.filters.update(duration=units.duration, percent=units.percent, counted=units.count)
    script = "\n".join(map(_asset, scripts))
    text = jinja.from_string(_asset(template)).render(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style="".join(map(_asset, styles)),
        **values,
    )
    return text.encode(errors="replace")


def _asset(name: str) -> str:
    return files("tenspeed").joinpath(name).read_text("utf-8")
