"""Finding steps and drift in noisy series. See docs/reference/detection.md."""
