"""Finding the commit at which a noisy figure moved. See docs/reference/bisect.md."""
