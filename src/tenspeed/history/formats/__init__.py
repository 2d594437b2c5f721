"""The kinds of file that the history reads."""
