"""Where a trace's time goes, and what to fix first."""
