"""Telling GitHub and Slack how a suite went."""

from pathlib import Path

from tenspeed.output import github, slack
from tenspeed.output.terminal import warn
from tenspeed.suite.result import SuiteResult
from tenspeed.suite.view import headline, suite_markdown, troubles


def announce_suite(result: SuiteResult, output: Path, *, quiet_stdout: bool) -> None:
    items = [slack.Item(sentence, job.figures) for job, sentence in troubles(result)]
    failures = ["; ".join([item.sentence, *item.figures[:3]]) for item in items]
    reports = [path for job in result.jobs for path in job.reports]
    outputs = {"passed": result.passed, "folder": output, "report": [*dict.fromkeys(reports)]}
    github.tell(
        "tenspeed suite", suite_markdown(result), failures, outputs, quiet_stdout=quiet_stdout
    )
    if items and slack.is_set_up():
        links = github.links()
        at = f" at {result.commit[:8]}" if result.commit and not links else ""
        title = f"{Path(result.suite).name} on {result.jobs[0].sku}{at}. {headline(result)}"
        # One hang, or a cancelled run, does not call the owners of all the jobs after it.
        blamed = [job for job in result.failures if job.status != "skipped"] or result.failures
        owners = [job.owner_id for job in blamed if job.owner_id]
        warn(filter(None, [slack.post(slack.message(title, owners, links, items))]))
