"""The report as one offline page. The template writes the summary, and the scripts the views."""

import base64
from pathlib import Path

from polars import col

from tenspeed import units
from tenspeed.cost.estimate import error_sentence
from tenspeed.explain.groups import grouped, time_of
from tenspeed.explain.report import Report
from tenspeed.explain.views import peaks
from tenspeed.explain.views.findings import about_compilation, to_fix
from tenspeed.explain.views.html.data import PageData
from tenspeed.output.page import page


def report_html(report: Report, *, with_source: bool = True) -> bytes:
    data = PageData(report, with_source)
    packed, thinned = data.packed()
    findings = to_fix(report.findings)
    has_lines = bool(report.selected["place"].count())
    scripts = [
        *("theme", "common", "data", "selection", "search", "drill", "table", "op"),
        *["source"] * has_lines,
        *["memory"] * bool(report.peaks),
        *["timeline", "plots"] * report.measured,
        "page",
    ]
    return page(
        "explain/views/html/page.html",
        scripts=[f"explain/views/html/{name}.js" for name in scripts],
        styles=["output/page.css", "explain/views/html/report.css"],
        report=report,
        trace=report.trace,
        totals=report.totals,
        title=units.listing([Path(source).name for source in report.trace.sources], 2),
        warnings=report.warnings if with_source else _without_messages(report),
        categories=grouped(report.in_scope.filter(~col("beside")), ["category"])
        .select("category", time_of(report.in_scope))
        .drop_nulls()
        .rows(),
        findings=findings,
        members=data.members,
        saving_ns=sum(finding.saving_ns for finding in findings),
        about_compilation=about_compilation,
        time=units.duration if report.measured else units.estimate,
        size=units.size,
        error=error_sentence(),
        has_lines=has_lines,
        with_source=with_source,
        peaks=[(p, peaks.share_of(p), peaks.higher_elsewhere(p)) for p in report.peaks.values()],
        thinned=thinned,
        data=base64.b64encode(packed).decode(),
    )


def _without_messages(report: Report) -> list[str]:
    """The warnings. A workload's own error may quote its source, as a failed `assert` does."""
    failures = report.trace.plan.failures if report.trace.plan else []
    warnings = list(report.warnings)
    for message in sorted({one.brief for one in failures} - {""}, key=len, reverse=True):
        warnings = [text.replace(message, "Its message is left out") for text in warnings]
    return warnings
