"""The ledger's tables, which sit beside Optuna's."""

import sqlalchemy as sa

metadata = sa.MetaData()

formats = sa.Table("stackyard_format", metadata, sa.Column("version", sa.Integer, nullable=False))

budgets = sa.Table(
    "stackyard_budgets",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("experiment", sa.Text, nullable=False),
    sa.Column("revision", sa.String(64), nullable=False),
    sa.Column("plan", sa.Text, nullable=False),
    sa.Column("opened", sa.Double, nullable=False),
    sa.Column("trials", sa.Integer),
    sa.Column("seconds", sa.Double),
    sa.Column("deadline", sa.Double),
    sa.Column("closed", sa.Boolean, nullable=False),
)

claims = sa.Table(
    "stackyard_claims",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("revision", sa.String(64), nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("key", sa.String(64), nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("budget", sa.String(32), nullable=False),
    sa.Column("worker", sa.String(32), nullable=False),
    sa.Column("config", sa.Text, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("state", sa.String(16), nullable=False),
    sa.Column("ended", sa.Double),
    sa.Column("outcome", sa.Text),
    sa.UniqueConstraint("revision", "number"),
    # What keeps two workers from training one configuration.
    sa.UniqueConstraint("revision", "key", "attempt"),
    sa.Index("stackyard_claims_by_budget", "budget", "state"),
)

workers = sa.Table(
    "stackyard_workers",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("budget", sa.String(32), nullable=False),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("beat", sa.Double, nullable=False),
)
