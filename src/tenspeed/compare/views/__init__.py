"""Layers, targets, checks and diffs as people and scripts read them."""
