"""Timing many tests, on several cards or in shards. See docs/reference/sweep.md."""
