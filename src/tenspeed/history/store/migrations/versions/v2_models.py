"""A run may have a host, a configuration, a command, and an outline of a model's ops."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "2", "1"


def upgrade() -> None:
    for name in ("host", "command", "outline", "config"):
        op.add_column("tenspeed_runs", sa.Column(name, sa.Text))
    op.create_table(
        "tenspeed_outlines",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("text", sa.Text, nullable=False),
    )
