"""Recorded calls of ttnn as data, and other ways to make them."""
