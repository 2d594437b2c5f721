"""Model reports in the terminal, as Markdown and as JSON."""
