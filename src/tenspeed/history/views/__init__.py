"""The history in the terminal and as JSON."""
