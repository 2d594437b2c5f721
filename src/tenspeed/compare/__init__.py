"""Comparing runs: with targets, and with each other."""
