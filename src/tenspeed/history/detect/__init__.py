"""Finding steps and drift in noisy series. See docs/detection.md."""
