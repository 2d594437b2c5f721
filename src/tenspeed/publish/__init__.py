"""Adding results to the dashboard's git repository. See docs/publish.md."""
