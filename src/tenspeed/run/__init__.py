"""Processes, the profiler, and batches of tests under it."""
