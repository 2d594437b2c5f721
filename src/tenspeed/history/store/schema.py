"""The store's tables as they are today. A change here needs a migration, and a new `VERSION`.

A git store writes these rows as text, so it also needs a new `log.FORMAT`.
"""

import sqlalchemy as sa

VERSION = "2"
VERSION_TABLE = "tenspeed_version"
CLAIM = "sending to "  # before the recipient of a delivery that is under way

metadata = sa.MetaData()
runs = sa.Table(
    "tenspeed_runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("origin", sa.Text, nullable=False, index=True),  # equal for two forms of one run
    sa.Column("content", sa.Text, nullable=False),  # a digest of its figures
    sa.Column("samples", sa.Integer, nullable=False),  # how many
    sa.Column("testbed", sa.Text, nullable=False),
    sa.Column("branch", sa.Text, nullable=False),
    sa.Column("workload", sa.Text, nullable=False),
    sa.Column("method", sa.Text, nullable=False),
    sa.Column("measured_at", sa.DateTime, nullable=False),  # UTC
    sa.Column("commit_id", sa.Text, nullable=False),
    sa.Column("aside", sa.Text),
    sa.Column("echo", sa.Text),
    sa.Column("original", sa.LargeBinary),  # zlib
    sa.Column("host", sa.Text),
    sa.Column("command", sa.Text),
    sa.Column("outline", sa.Text),  # an id in `outlines`
    sa.Column("config", sa.Text),  # a JSON object
)
outlines = sa.Table(
    "tenspeed_outlines",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # the text's digest
    sa.Column("text", sa.Text, nullable=False),
)
measurements = sa.Table(
    "tenspeed_measurements",
    metadata,
    sa.Column("run_id", sa.Integer, sa.ForeignKey(runs.c.id), nullable=False, index=True),
    sa.Column("test", sa.Text, nullable=False),
    sa.Column("metric", sa.Text, nullable=False),
    sa.Column("unit", sa.Text, nullable=False),
    sa.Column("higher_is_better", sa.Boolean, nullable=False),
    sa.Column("value", sa.Double),  # the samples' mean
    sa.Column("samples", sa.Text, nullable=False),  # a JSON array
    sa.Column("failure", sa.Text),
)
events = sa.Table(
    "tenspeed_events",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("branch", sa.Text, nullable=False),
    sa.Column("testbed", sa.Text, nullable=False),
    sa.Column("seen_at", sa.DateTime, nullable=False),  # the run that it was last seen at
    sa.Column("tests", sa.Text, nullable=False),  # a JSON array
)
marks = sa.Table(
    "tenspeed_marks",
    metadata,
    sa.Column("event", sa.Text, primary_key=True),
    sa.Column("branch", sa.Text, primary_key=True),
    sa.Column("word", sa.Text, nullable=False),
    sa.Column("note", sa.Text),
    sa.Column("link", sa.Text),
    sa.Column("marked_at", sa.DateTime, nullable=False),
    sa.Column("tests", sa.Text, nullable=False),  # a JSON array: the event's, at that time
)
deliveries = sa.Table(
    "tenspeed_deliveries",
    metadata,
    sa.Column("recipient", sa.Text, nullable=False, index=True),  # never a secret
    sa.Column("branch", sa.Text, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("recovery", sa.Boolean, nullable=False),
    sa.Column("sent_at", sa.DateTime, nullable=False),
    sa.Column("subjects", sa.Text, nullable=False),  # a JSON array of `due.Subject`
)
