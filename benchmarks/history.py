"""Time the history's commands on the real nightly results, and on ten times as many.

Run it with `make bench-history`. Its figures are in docs/reference/performance.md.
Each command is a whole process on a SQLite store, timed as in run.py.
"""

import json
import sys
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from run import TENSPEED, measure, row, run_once, titles


def repeated(source, target, times):
    """Each testbed's nights again and again, each time 500 days earlier and at other commits."""
    for path in [*source.glob("daily/*.json"), *source.glob("workflow/*/*/*.json")]:
        night = json.loads(path.read_text())
        about = night["metadata"].copy()
        folder = target / path.parent.relative_to(source)
        folder.mkdir(parents=True, exist_ok=True)
        for n in range(times):
            date = datetime.fromisoformat(about["measurement_date"]) - timedelta(500 * n)
            night["metadata"] |= {
                "measurement_date": date.isoformat(),
                "git_commit_id": f"{n}{about['git_commit_id'][1:]}",
            }
            (folder / f"{n}_{path.name}").write_text(json.dumps(night))


def main(source):
    titles("Files", "`import`", "`changes`", "`site`")
    with TemporaryDirectory() as name:
        scratch = Path(name)
        repeated(source, scratch / "more", 10)
        run_once([TENSPEED, "history", "import", source / "workflow", "--db", scratch / "warm.db"])
        for files, folder in (("886", source), ("8,860", scratch / "more")):
            db = "--db", scratch / f"{files}.db"
            imported = run_once([TENSPEED, "history", "import", folder, *db])
            later = measure(
                [TENSPEED, "history", "changes", *db],
                [TENSPEED, "history", "site", *db, "-o", scratch / "site"],
                runs=3 if folder == source else 1,
            )
            row(files, imported, *later)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
