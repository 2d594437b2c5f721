"""The database of runs, and its migrations. See docs/reference/store.md."""
