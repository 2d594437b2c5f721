"""Adding results to the dashboard's git repository. See docs/reference/publish.md."""
