"""Running things: processes, the profiler, git and Slurm."""
