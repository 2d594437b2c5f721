"""Our dashboard, of all that the repository holds."""

from pathlib import Path

from tenspeed.history.formats.base import Given
from tenspeed.history.importing import import_paths
from tenspeed.history.read import read_history
from tenspeed.history.site import write_site
from tenspeed.history.store import log
from tenspeed.history.store.copying import copy_store
from tenspeed.history.store.database import open_database

SITE = "tenspeed"  # its folder in the repository


def add_site(clone: Path, store: str, db: str | None, commits: str | None) -> None:
    """Of the clone's sweeps and its `store`. With `db`, they are added to what that holds."""
    place = db or str(clone.with_name("history.db"))
    with open_database(place, create=not db) as whole:  # a misspelt one is not a new store
        if (clone / log.FOLDER).exists():
            with open_database(store) as own:
                same = own.is_same_as(whole)
            if not same:
                copy_store(store, whole)
    if any((clone / "data").glob("*/**/*.json")):
        import_paths([clone / "data"], place, Given())
    write_site(clone / SITE, read_history(place), commits, place)
