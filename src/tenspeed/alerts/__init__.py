"""Which events are due to whom, and their delivery. See docs/reference/alerts.md."""
