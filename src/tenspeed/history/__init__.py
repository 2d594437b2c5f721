"""Past runs: importing and storing them, finding changes, and the dashboard."""
