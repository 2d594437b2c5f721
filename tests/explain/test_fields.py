"""A field that is computed and declared reaches every output, with no other change."""

import base64
import csv
import gzip
import json
import re
import subprocess
import sys

import pytest

import made
from tenspeed.explain import fields

# The command's help is made on import, so the fields are added in a process of their own.
WITH_NEW_FIELDS = """
import json, sys
import polars as pl
from tenspeed.cost import rates
from tenspeed.explain import fields
from tenspeed.explain.fields import Combine, Form, OpField, Shown

rated = rates.rated
rates.rated = lambda *args, **more: rated(*args, **more).with_columns(
    core_ns=pl.col("kernel_ns") * pl.col("cores"),
    grid=pl.when(pl.col("cores") > 10).then(pl.lit("wide")).otherwise(pl.lit("narrow")),
    idle_cores=64 - pl.col("cores"),
)
fields.FIELDS += (
    OpField("core_ns", Shown.JSON | Shown.TABLES | Shown.GROUP_TABLE | Shown.PERFETTO, "Core time",
            Form.DURATION, combine=Combine.SUM, sort="coretime"),
    OpField("grid", title="Grid", key="grid"),
    OpField("idle_cores"),
)

import tenspeed
from click.testing import CliRunner
from tenspeed.cli import main

said = {"python": tenspeed.report(tenspeed.load("t.csv"), everything=True).ops.to_dicts()}
for name, line in json.load(sys.stdin).items():
    said[name] = CliRunner().invoke(main, line.split(), catch_exceptions=False).stdout
json.dump(said, sys.stdout)
"""
REPORT = "report t.csv --all"
COMMANDS = {
    "help": "report --help",
    "json": f"{REPORT} --json --group-by grid --html page.html --perfetto t.pftrace",
    "csv": f"{REPORT} --csv -",
    "op": "op t.csv 2 --json",
    "screen": REPORT,
    "ops": f"{REPORT} --ops --sort coretime",
    "groups": f"{REPORT} --group-by grid --sort coretime",
    "filtered": f"{REPORT} --json --filter grid=wide --filter chip=0",
}
CORE_NS = [80_000, 640_000, 120_000]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fields")


@pytest.fixture(scope="module")
def said(folder):
    calls = [("Softmax", 40_000, 2), ("Tilize", 10_000, 64), ("Softmax", 60_000, 2)]
    ops = [made.op(name, ns, CORE_COUNT=cores) for name, ns, cores in calls]
    made.write(folder / "t.csv", made.Run().eager(*ops).rows)
    command = [sys.executable, "-c", WITH_NEW_FIELDS]
    return json.loads(
        subprocess.check_output(command, input=json.dumps(COMMANDS), cwd=folder, text=True)
    )


def values(rows, name):
    return [row[name] for row in rows]


def test_a_name_alone_puts_a_field_in_every_record(said):
    assert values(json.loads(said["json"])["ops"], "idle_cores") == [62, 0, 62]
    assert values(said["python"], "idle_cores") == [62, 0, 62]
    assert values(csv.DictReader(said["csv"].splitlines()), "idle_cores") == ["62", "0", "62"]
    assert json.loads(said["op"])["idle_cores"] == 62


def test_a_summed_field_is_in_groups_and_distinct_ops(said):
    report = json.loads(said["json"])
    assert values(report["groups"], "grid") == ["narrow", "wide"]
    assert values(report["groups"], "core_ns") == [200_000, 640_000]
    assert values(report["distinct_ops"], "core_ns") == [200_000, 640_000]


def test_the_terminal_shows_and_sorts_by_a_new_field(said):
    assert re.search(r"Distinct op .* Core time\n.*Softmax .* 200.0 µs\n", said["screen"])
    assert re.search(r"Core time\n.* 640.0 µs\n.* 120.0 µs\n.* 80.0 µs\n", said["ops"])
    assert re.search(r"Grid .* Core time\nwide .* 640.0 µs.*\nnarrow .* 200.0 µs", said["groups"])


def test_a_new_key_filters(said):
    assert values(json.loads(said["filtered"])["ops"], "name") == ["Tilize"]


def test_help_offers_the_new_key_and_order(said):
    assert "source or grid." in " ".join(said["help"].split())
    assert "|coretime]" in said["help"]


def test_the_page_and_perfetto_get_a_new_field(said, folder):
    packed = re.search(r'<script id="data"[^>]*>(.*?)<', (folder / "page.html").read_text("utf-8"))
    data = json.loads(gzip.decompress(base64.b64decode(packed[1])))
    assert data["ops"]["core_ns"]["values"] == CORE_NS
    column = {"name": "core_ns", "title": "Core time", "form": "duration", "combine": "sum"}
    assert data["table_fields"][-1] == column
    assert b"core_ns" in (folder / "t.pftrace").read_bytes()


def test_groups_have_every_field_that_sorts_them_or_is_in_their_table():
    of_every_group = {"name", "position", "count", "percent"}
    needed = [*fields.sorts().values(), *fields.shown_in(fields.Shown.GROUP_TABLE)]
    assert {field.name for field in needed if not field.combine} <= of_every_group
