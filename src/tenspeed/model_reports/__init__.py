"""tt-metal's per-model reports and benchmark records. See docs/reference/model-reports.md."""
