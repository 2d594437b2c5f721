"""A report or an op in the terminal, as JSON or CSV, as a page, or for Perfetto."""
