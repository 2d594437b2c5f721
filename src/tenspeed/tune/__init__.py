"""Reproducers of recorded calls, and the search for a faster way to make one."""
