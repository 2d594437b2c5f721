"""The kinds of file that the history reads: one module each, listed in `table.py`."""
