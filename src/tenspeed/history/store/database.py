"""Opening the store: SQLite, PostgreSQL or a git repository, at this version of the schema."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.history.store.remote import PREFIX
from tenspeed.history.store.schema import VERSION, VERSION_TABLE, runs

WAIT_S = 300  # for other writers
_LOCK = 0x74656E73  # any number, if all writers share it
_DAMAGED = (zlib.error, msgspec.DecodeError, UnicodeDecodeError)  # SQLite checks no cell's content
_T = TypeVar("_T")


class Refused(TenspeedError):
    """A git store may be read, but not written."""


class Database:
    runs_per_write = 20  # few enough that other writers get their turn
    can_hold_a_write = True  # others wait while a `change` runs, and it runs once

    def __init__(self, engine: sa.Engine, name: str) -> None:
        self.engine, self.name = engine, name  # a name that is safe to print

    def is_same_as(self, other: "Database") -> bool:
        mine, theirs = self.engine.url, other.engine.url
        if mine.drivername == theirs.drivername == "sqlite":
            return Path(str(mine.database)).samefile(str(theirs.database))
        return mine == theirs

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """All that is read in it is of one moment."""
        with self.engine.connect() as connection:
            if self.engine.name == "sqlite":
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def write(self, change: Callable[[sa.Connection], _T], *, optional: bool = False) -> _T:
        """All or nothing, and one writer at a time. A git store may call `change` again.

        For an `optional` write, nobody is asked for a password.
        """
        with self._transaction() as connection:
            return change(connection)

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            lock = f"SELECT pg_advisory_xact_lock({_LOCK})"
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.engine.name == "sqlite" else lock)
            yield connection


def is_url(place: str) -> bool:
    return "://" in place or "password=" in place or place.startswith(PREFIX)


def open_database(place: str, *, create: bool = False) -> AbstractContextManager[Database]:
    if place.startswith(PREFIX):
        from tenspeed.history.store.repository import open_repository

        return open_repository(place, create)
    return _open_sql(place, create)


@contextmanager
def _open_sql(place: str, create: bool) -> Iterator[Database]:
    url, name, secrets = _url(place, create)
    sqlite = url.drivername == "sqlite"
    options = {"timeout": WAIT_S, "isolation_level": None} if sqlite else {"connect_timeout": 15}
    try:
        engine = sa.create_engine(url, connect_args=options, hide_parameters=True)
    except ImportError as error:
        raise TenspeedError(
            f'{name}: its driver is missing. In tenspeed\'s folder, run: pip install ".[postgres]"'
        ) from error
    except (SQLAlchemyError, ValueError):
        raise TenspeedError(f"{name}: the URL's options are wrong. Correct them.") from None
    try:
        database = Database(engine, name)
        _bring_up_to_date(database, create)
        yield database
    except (SQLAlchemyError, *_DAMAGED) as error:
        why = " ".join(str(getattr(error, "orig", error)).split())
        for secret in secrets:
            why = why.replace(secret, "***")
        fix = (
            "that it is a tenspeed store, in a folder that has room and is yours to write"
            if sqlite
            else "the server, and your rights"
        )
        raise TenspeedError(
            f"{name}: the store cannot be used ({why[:300]}). Check {fix}."
        ) from None
    finally:
        engine.dispose()


def _url(place: str, create: bool) -> tuple[sa.URL, str, list[str]]:
    """With a name for messages, and what must not be in them."""
    if not is_url(place):
        if re.match(r"git@[\w.-]+:", place) and not Path(place).is_file():
            raise TenspeedError(f"--db: for a git repository, write {PREFIX}{place}.")
        if not create and not Path(place).is_file():
            raise no_store(place)
        if create:
            files.make_folder(Path(place).absolute().parent)
        return sa.URL.create("sqlite", database=str(Path(place).absolute())), place, []
    try:
        url = sa.make_url(place)
    except (ArgumentError, ValueError):
        url = None
    # With a stray @ or /, a part of the password would be taken for the host or the database.
    if (
        not url
        or url.get_backend_name() not in ("postgresql", "postgres")
        or place.count("@") > 1
        or "@" in (url.database or "")
    ):
        raise TenspeedError(
            "--db: give a file, git+URL, or postgresql://USER:PASSWORD@HOST/DATABASE. In a "
            "password, write @ as %40 and / as %2F."
        )
    given = [url.password, *url.normalized_query.get("password", ())]
    secrets = [form for secret in given if secret for form in (secret, quote(secret, safe=""))]
    name = url.set(query={}).render_as_string(hide_password=True)
    return url.set(drivername="postgresql+psycopg"), name, secrets


def _bring_up_to_date(database: Database, create: bool) -> None:
    with database.reading() as connection:
        found = None
        if sa.inspect(connection).has_table(VERSION_TABLE):
            found = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if found == VERSION:
        return
    if found is None and not create:
        raise no_store(database.name)
    if found and not (found.isdecimal() and int(found) < int(VERSION)):
        raise TenspeedError(
            f"{database.name}: its schema is version {found}, and this tenspeed knows {VERSION}. "
            "It was left untouched. Upgrade tenspeed."
        )
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", "tenspeed.history.store:migrations")

    def migrate(connection: sa.Connection) -> None:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")

    try:
        database.write(migrate)
    except DBAPIError:
        if create or not found:
            raise
        _read_as_newest(database)


def _read_as_newest(database: Database) -> None:
    """For someone who may not migrate an old store: each connection gets views that look new."""
    with database.reading() as connection:
        inspector = sa.inspect(connection)
        there = {column["name"] for column in inspector.get_columns(runs.name)}
        source = f"{inspector.default_schema_name}.{runs.name}"
    cells = ", ".join(c.name if c.name in there else f"NULL AS {c.name}" for c in runs.c)

    def add_view(connection: Any, _: object) -> None:
        connection.execute(f"CREATE TEMP VIEW {runs.name} AS SELECT {cells} FROM {source}")
        connection.commit()

    database.engine.dispose()
    sa.event.listen(database.engine, "connect", add_view)
    try:
        database.engine.connect().close()
    except DBAPIError:
        raise TenspeedError(
            f"{database.name}: it is of an older tenspeed, and you may not migrate it. Have its "
            "owner run `tenspeed history changes` on it once."
        ) from None


def no_store(name: str) -> TenspeedError:
    return TenspeedError(
        f"{name}: there is no history there. Give --db, or run `tenspeed history import`."
    )
