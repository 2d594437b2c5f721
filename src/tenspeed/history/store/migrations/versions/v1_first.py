"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None


def _texts(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names]


def upgrade() -> None:
    op.create_table(
        "tenspeed_runs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("origin", sa.Text, nullable=False, index=True),
        sa.Column("samples", sa.Integer, nullable=False),
        *_texts("content", "testbed", "branch", "workload", "method", "commit_id"),
        sa.Column("measured_at", sa.DateTime, nullable=False),
        *_texts("aside", "echo", nullable=True),
        sa.Column("original", sa.LargeBinary),
    )
    op.create_table(
        "tenspeed_measurements",
        sa.Column(
            "run_id", sa.Integer, sa.ForeignKey("tenspeed_runs.id"), nullable=False, index=True
        ),
        *_texts("test", "metric", "unit", "samples"),
        sa.Column("higher_is_better", sa.Boolean, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("failure", sa.Text),
    )
    op.create_table(
        "tenspeed_events",
        sa.Column("id", sa.Text, primary_key=True),
        *_texts("branch", "testbed", "tests"),
        sa.Column("seen_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "tenspeed_marks",
        sa.Column("event", sa.Text, primary_key=True),
        sa.Column("branch", sa.Text, primary_key=True),
        *_texts("word", "tests"),
        *_texts("note", "link", nullable=True),
        sa.Column("marked_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "tenspeed_deliveries",
        sa.Column("recipient", sa.Text, nullable=False, index=True),
        *_texts("branch", "event", "subjects"),
        sa.Column("recovery", sa.Boolean, nullable=False),
        sa.Column("sent_at", sa.DateTime, nullable=False),
    )
    op.execute(
        "CREATE VIEW tenspeed_results AS "
        "SELECT r.id AS run_id, r.measured_at, r.testbed, r.branch, r.workload, r.method, "
        "r.commit_id, m.test, m.metric, m.unit, m.higher_is_better, m.value, m.samples, m.failure "
        "FROM tenspeed_runs r JOIN tenspeed_measurements m ON m.run_id = r.id WHERE r.aside IS NULL"
    )
