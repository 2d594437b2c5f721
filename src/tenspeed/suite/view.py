"""A suite's result: terminal, Markdown, JSON and JUnit."""

from collections import Counter

import msgspec

from tenspeed.output import markdown
from tenspeed.output.encode import json_bytes
from tenspeed.output.junit import Case, junit
from tenspeed.output.terminal import Column, heading, numbers, paragraph, safe, sections, table
from tenspeed.suite.result import JobResult, SuiteResult
from tenspeed.units import count, duration

_FIGURES = 8  # of one job


def headline(result: SuiteResult) -> str:
    counts = Counter(job.status for job in result.jobs)
    if not result.jobs:
        return "Nothing ran: there are more shards than jobs"
    if result.passed:
        return f"Passed: {count(len(result.jobs), 'job')}"
    return "Failed: " + ", ".join(f"{n:,} {status}" for status, n in counts.items())


def troubles(result: SuiteResult) -> list[tuple[JobResult, str]]:
    """A sentence for each job that did not pass; but one for all that were skipped alike."""
    skipped = Counter(job.reason for job in result.failures if job.status == "skipped")
    found = []
    for job in result.failures:
        if job.status != "skipped":
            found.append((job, f"{job.name}: {job.reason}"))
        elif jobs := skipped.pop(job.reason, 0):
            found.append((job, f"{count(jobs, 'job')} skipped: {job.reason}"))
    return found


def suite_lines(result: SuiteResult) -> list[str]:
    details = []
    for job, sentence in troubles(result):
        lines = paragraph(sentence) + [f"  | {safe(line)}" for line in job.figures[:_FIGURES]]
        if job.log:
            lines.append(safe(f"  Log: {job.log}"))
        details.append(lines)
    jobs = table(*_jobs(result)) if result.jobs else []
    return sections([heading(headline(result))], jobs, *details)


def suite_markdown(result: SuiteResult) -> bytes:
    details = [
        markdown.table(Column(markdown.text(sentence), job.figures[:_FIGURES], left=True))
        if job.figures
        else [markdown.text(sentence)]
        for job, sentence in troubles(result)[: markdown.MOST_ROWS]
    ]
    return markdown.page(
        headline(result), [markdown.table(*_jobs(result)), *details], result.warnings
    )


def _jobs(result: SuiteResult) -> list[Column]:
    jobs = sorted(result.jobs, key=lambda job: job.status == "passed")
    return [
        Column("Status", [job.status for job in jobs]),
        Column("Job", [job.name for job in jobs], left=True),
        numbers("Time", (job.duration_ns for job in jobs), duration),
    ]


def suite_json(result: SuiteResult) -> bytes:
    return json_bytes(msgspec.to_builtins(result))


def suite_junit(result: SuiteResult) -> bytes:
    """A job that did not get to run is a failure too, so that no page shows green."""
    suites: dict[str, list[Case]] = {}
    for job in result.jobs:
        message = "; ".join(filter(None, [job.reason, *job.figures]))
        failure = None if job.status == "passed" else job.status
        suites.setdefault(job.sku, []).append(Case(job.name, message, failure, job.duration_ns))
    return junit(suites)
