"""tt-metal's per-model reports and benchmark records. See docs/model-reports.md."""
