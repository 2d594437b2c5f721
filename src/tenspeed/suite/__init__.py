"""Running the jobs of tt-metal's test registry. See docs/reference/suites.md."""
