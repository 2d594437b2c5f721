"""Runs a compiled program as the workload, where the launcher expects Python."""

import subprocess
import sys

if __name__ == "__main__":
    sys.exit(subprocess.call(sys.argv[1:]))
