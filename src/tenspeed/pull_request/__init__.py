"""Running one workload on a branch and on its base."""
