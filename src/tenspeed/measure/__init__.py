"""Running things: processes, the profiler, batches of tests, git, Slurm and the cards."""
