"""JUnit XML, as CI systems show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tenspeed.output.terminal import safe


@dataclass(frozen=True)
class Case:
    name: str
    message: str
    failure: str | None = None  # its type
    duration_ns: int | None = None


def junit(suites: Mapping[str, Sequence[Case]]) -> bytes:
    root = Element("testsuites", _counts([case for cases in suites.values() for case in cases]))
    for name, cases in suites.items():
        suite = SubElement(root, "testsuite", _counts(cases), name=safe(name))
        for case in cases:
            test = SubElement(suite, "testcase", classname=safe(name), name=safe(case.name))
            if case.duration_ns is not None:
                test.set("time", f"{case.duration_ns / 1e9:.3f}")
            message = safe(case.message)
            if case.failure:
                SubElement(test, "failure", type=case.failure, message=message).text = message
            else:
                SubElement(test, "system-out").text = message
    indent(root)
    xml: bytes = tostring(root, "utf-8", xml_declaration=True)
    return xml + b"\n"


def _counts(cases: Sequence[Case]) -> dict[str, str]:
    failures = sum(bool(case.failure) for case in cases)
    return {"tests": str(len(cases)), "failures": str(failures), "errors": "0"}
