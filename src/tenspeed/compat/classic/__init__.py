"""tt-perf-report 1.4.1's flags, table and files.

docs/reference/classic.md lists each difference.
"""
