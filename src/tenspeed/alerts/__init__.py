"""Which events are due to whom, and their delivery. See docs/alerts.md."""
