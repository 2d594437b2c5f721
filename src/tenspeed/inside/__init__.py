"""What runs in the profiled process. It is copied there, and imports nothing of ours."""
