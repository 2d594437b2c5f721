"""The database of runs, and its migrations. See docs/store.md."""
