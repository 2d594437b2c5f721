"""Finding the commit at which a noisy figure moved. See docs/bisect.md."""
