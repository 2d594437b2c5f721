"""A git repository as the store.

A SQLite file in the user's cache holds what playing the log gives, and nothing else. A write is
tried on it and rolled back. The rows that it changed are pushed as the next log file, which is then
played like anyone else's. If another writer's push landed first, the write is tried again on top of
that. So writes are serial, as in a database.
"""

import fcntl
import os
import random
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from tenspeed.errors import TenspeedError
from tenspeed.history.store import log, schema
from tenspeed.history.store.bulk import Bulk, Columns
from tenspeed.history.store.database import WAIT_S, Database, Refused, no_store
from tenspeed.history.store.remote import Remote, advice
from tenspeed.measure.git import GitError
from tenspeed.output.terminal import warn
from tenspeed.records import Measurement, digest
from tenspeed.units import count

_T = TypeVar("_T")
_REFUSALS = 3  # failed pushes to a branch that has not moved; one may have met a racer's lock
_IF_REFUSED = "Check your rights, or name a branch that you may push to, as URL#BRANCH."
_MEASUREMENTS = msgspec.json.Decoder(tuple[str, tuple[float, ...], str, str, bool, str | None])
_NaiveTime = Annotated[datetime, msgspec.Meta(tz=False)]
_AS_LOGGED: dict[type, Any] = {bool: int, bytes: str, datetime: _NaiveTime}

_cache = sa.MetaData()
_TABLES = {
    table.name.removeprefix("tenspeed_"): table.to_metadata(_cache)
    for table in (schema.runs, schema.events, schema.marks, schema.deliveries)
}
_runs = _TABLES["runs"]
_runs.append_column(sa.Column("measurements", sa.Text))  # a file's name, as is `original` here
_played = sa.Table(
    "played",
    _cache,
    sa.Column("tip", sa.Text),
    sa.Column("entries", sa.Integer),
    sa.Column("digest", sa.Text),  # of those entries' paths and contents
)


class _Files(Bulk):
    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self.tip: str | None = None  # the commit that the open transaction is of
        self.new: dict[str, bytes] = {}  # by path, for the next push

    def put(
        self,
        connection: sa.Connection,
        run: int,
        measured: Sequence[Measurement],
        original: bytes | None,
        outline: str | None,
    ) -> None:
        names = {
            "measurements": self._add(
                log.MEASUREMENTS, msgspec.json.Encoder().encode_lines(measured)
            ),
            "original": self._add(log.ORIGINALS, original).encode() if original else None,
        }
        connection.execute(_runs.update().filter_by(id=run), names)
        if outline:
            self._add(log.OUTLINES, outline.encode())

    def drop(self, connection: sa.Connection, run: int) -> None:
        """Its files stay."""

    def measurements(self, connection: sa.Connection, run: int) -> Columns:
        query = f"SELECT measurements FROM {_runs.name} WHERE id = ?"
        name = connection.exec_driver_sql(query, (run,)).scalar_one()
        rows = _MEASUREMENTS.decode_lines(self._read(log.MEASUREMENTS, str(name)))
        return Columns(*zip(*rows, strict=True))

    def original(self, connection: sa.Connection, cell: bytes) -> bytes:
        return self._read(log.ORIGINALS, cell.decode())

    def outline(self, connection: sa.Connection, name: str) -> str:
        return self._read(log.OUTLINES, name).decode()

    def _add(self, kind: str, content: bytes) -> str:
        name = log.name_of(content)
        self.new[log.path_of(kind, name)] = content
        return name

    def _read(self, kind: str, name: str) -> bytes:
        path = log.path_of(kind, name)
        if path in self.new:
            return self.new[path]
        return log.checked(path, self.remote.read(f"{self.tip}:{path}"), name)


class GitStore(Database):
    runs_per_write = 200  # each write is a push
    can_hold_a_write = False

    def __init__(self, remote: Remote) -> None:
        self._remote, self._files = remote, _Files(remote)
        self._file = remote.cache / f"schema-{schema.VERSION}-format-{log.FORMAT}.db"
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(self._file)),
            connect_args={"timeout": WAIT_S, "isolation_level": None},
            execution_options={"bulk": self._files},
            hide_parameters=True,
            poolclass=sa.NullPool,  # the file may be made anew
        )
        super().__init__(engine, remote.name)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with super().reading() as connection:
            self._files.tip = connection.scalar(sa.select(_played.c.tip))
            yield connection

    def write(self, change: Callable[[sa.Connection], _T], *, optional: bool = False) -> _T:
        deadline, failures = time.monotonic() + WAIT_S, Counter[str | None]()
        with self.locked():
            tip, entries = self.catch_up()
            while True:
                result, changes, files = self._rehearse(change, tip)
                if not changes:
                    return result
                path, files[path] = log.entry(len(entries) + 1, changes)
                tables = ", ".join(sorted({one.table for one in changes}))
                refusal = None
                try:
                    message = f"Record {tables} [skip ci]"
                    self._remote.push(tip, files, message, may_prompt=not optional)
                except GitError as error:
                    refusal = error
                    failures[tip] += 1
                    time.sleep(random.uniform(0.05, 0.3) * min(failures.total(), 10))
                tip, entries = self.catch_up()
                if not refusal or path in entries:  # a push may land and lose only its answer
                    return result
                if failures[tip] >= (1 if optional else _REFUSALS) or time.monotonic() > deadline:
                    raise Refused(
                        f"{self.name}: the push to {self._remote.branch} was refused ({refusal}). "
                        f"{advice(refusal, _IF_REFUSED)}"
                    )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Against other processes that share the cache. The system frees it if we are killed."""
        self._remote.cache.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._remote.cache.with_suffix(".lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def catch_up(self) -> tuple[str | None, dict[str, str]]:
        """Makes the cache what the remote holds now. Gives its commit and its log files."""
        tip = self._remote.tip()
        try:
            return self._play(self._remote.fetch(tip))
        except (GitError, SQLAlchemyError):  # the cache is damaged, or a killed git left a lock
            self._remote.forget()
        try:
            return self._play(self._remote.fetch(self._remote.tip()))
        except GitError as error:
            raise self._remote.unreachable(error) from None

    def _play(self, tip: str | None) -> tuple[str | None, dict[str, str]]:
        entries = self._remote.files(tip, log.LOG) if tip else {}
        if tip and not entries and self._remote.files(tip, log.FOLDER, below=False):
            raise log.BadFile(f"{log.FOLDER} is not a folder")
        if tip and not entries and self._remote.files(tip, f"{log.FOLDER}/{log.MEASUREMENTS}"):
            raise log.BadFile(f"{log.LOG} is missing")  # a new log would clash with its return
        listed = [*entries.items()]
        with self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            _cache.create_all(connection)
            then = connection.execute(_played.select()).first()
            if then and then.tip == tip:
                return tip, entries
        with self._transaction() as connection:
            done = then.entries if then else 0
            if not then or then.digest != digest(listed[:done]):  # the history was rewritten
                done = 0
                for table in _TABLES.values():
                    connection.execute(table.delete())
            for number, (path, blob) in enumerate(listed[done:], done + 1):
                for one in log.changes_in(number, path, self._remote.read(blob)):
                    _apply(connection, one, path)
            connection.execute(_played.delete())
            connection.execute(_played.insert().values((tip, len(listed), digest(listed))))
        if tip:
            self._warn_of_removals(tip, then.tip if then else None)
        return tip, entries

    def _warn_of_removals(self, tip: str, cached: str | None) -> None:
        """A log without its newest files looks whole. Only an earlier commit shows the loss."""
        for earlier in filter(None, [cached, f"{tip}^"]):
            removed = self._remote.removed(earlier, tip, log.LOG)
            if lost := [*filter(log.ENTRY.fullmatch, removed)]:
                warn(
                    [
                        f"{self.name}: {tip[:8]} lacks {count(len(lost), 'earlier write')}, from "
                        f"{lost[0]} on. Their runs, marks and deliveries are gone. If that was not "
                        "meant, import and triage again."
                    ]
                )
                return

    def _rehearse(
        self, change: Callable[[sa.Connection], _T], tip: str | None
    ) -> tuple[_T, list[log.Change], dict[str, bytes]]:
        """What `change` gives, the rows that it would change, and the files that it would add."""
        files: dict[str, bytes] = {}
        self._files.tip, self._files.new = tip, files
        try:
            with self._transaction() as connection:
                changes = _watch(connection)
                result = change(connection)
                connection.rollback()
        finally:
            self._files.new = {}
        return result, [*changes.values()], files


def _key(table: sa.Table) -> list[str]:
    return table.primary_key.columns.keys() or table.c.keys()


def _watch(connection: sa.Connection) -> dict[object, log.Change]:
    """Will hold the last thing that is done to each row on this connection."""
    changes: dict[object, log.Change] = {}

    def note(do: Any, name: Any, *cells: Any) -> None:
        texts = (cell.decode() if isinstance(cell, bytes) else cell for cell in cells)
        row = dict(zip(_TABLES[name].c.keys(), texts, strict=True))
        key = {column: row[column] for column in _key(_TABLES[name])}
        changes[(name, *key.values())] = log.Change(do, name, row if do == "put" else key)

    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    driver.create_function("note", -1, note)
    for name, table in _TABLES.items():
        for event, do, row in (
            ("INSERT", "put", "NEW"),
            ("UPDATE", "put", "NEW"),
            ("DELETE", "drop", "OLD"),
        ):
            cells = ", ".join(f"{row}.{column.name}" for column in table.c)
            connection.exec_driver_sql(
                f"CREATE TEMP TRIGGER {name}_{event} AFTER {event} ON {table.name} "
                f"BEGIN SELECT note('{do}', '{name}', {cells}); END"
            )
    return changes


def _apply(connection: sa.Connection, change: log.Change, path: str) -> None:
    names, cells = tuple(change.row), tuple(change.row.values())
    try:
        msgspec.convert(cells, _cell_types(change.table, names))  # SQLite would take anything
        connection.exec_driver_sql(_statement(change.do, change.table, names), cells)
    except (KeyError, OverflowError, msgspec.ValidationError, sa.exc.IntegrityError):
        raise log.BadFile(f"{path} has a row of no known form") from None


@cache
def _cell_types(table: str, names: tuple[str, ...]) -> Any:
    """KeyError unless the names are ours, so a file's own text is never in a query."""
    kinds = (_TABLES[table].c[name].type.python_type for name in names)
    return GenericAlias(tuple, tuple(_AS_LOGGED.get(kind, kind) | None for kind in kinds))


@cache
def _statement(do: str, name: str, names: tuple[str, ...]) -> str:
    table = _TABLES[name]
    if do == "drop":
        return f"DELETE FROM {table.name} WHERE {' AND '.join(f'{one} = ?' for one in names)}"
    marks = ("CAST(? AS BLOB)" if one == "original" else "?" for one in names)
    return f"INSERT OR REPLACE INTO {table.name} ({', '.join(names)}) VALUES ({', '.join(marks)})"


@contextmanager
def open_repository(place: str, create: bool) -> Iterator[Database]:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    with closing(Remote(place, caches.absolute() / "tenspeed/stores")) as remote:
        repository = GitStore(remote)
        try:
            try:
                with repository.locked():
                    _, entries = repository.catch_up()
            except OSError as error:
                raise TenspeedError(
                    f"{remote.cache}: cannot keep a cache there ({error.strerror}). Set "
                    "XDG_CACHE_HOME to a folder that has room and is yours to write."
                ) from None
            if not (entries or create):
                raise no_store(remote.name)
            yield repository
        except log.NewerFormat as error:
            raise TenspeedError(
                f"{remote.name}: its format is version {error}, and this tenspeed knows "
                f"{log.FORMAT}. It was left untouched. Upgrade tenspeed."
            ) from None
        except (log.BadFile, msgspec.DecodeError) as error:
            with repository.locked():
                remote.forget()  # in case only our copy is bad
            raise TenspeedError(
                f"{remote.name}: {error}. Run this again. If that fails, revert the commit that "
                "changed the file."
            ) from None
        except SQLAlchemyError as error:
            raise TenspeedError(
                f"{remote.name}: its cache cannot be used ({getattr(error, 'orig', error)}). "
                f"Delete {remote.cache}, and check that its disk has room."
            ) from None
