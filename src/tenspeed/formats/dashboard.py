"""Where the nightly dashboard keeps a sweep's file."""

from pathlib import Path
from urllib.parse import quote, unquote

from tenspeed.records import MAIN

DAILY_TESTBED = "n150/small"
_NOTHING = "-"  # the folder for a testbed that has no shape


def folder_of(testbed: str, branch: str = MAIN) -> Path:
    """Below `data`. Branches are ours: the dashboard has only main."""
    board, _, shape = testbed.partition("/")
    parts = ["workflow", board or _NOTHING, shape or _NOTHING]
    parts = parts if branch == MAIN else ["branches", branch, *parts]
    return Path(*(quote(part, safe="").replace(".", "%2E") for part in parts))


def place_of(file: Path) -> tuple[str | None, str | None]:
    """The testbed and the branch, as far as the path tells."""
    *folders, _ = map(unquote, file.absolute().parts)
    if folders[-3:-2] != ["workflow"]:
        return DAILY_TESTBED if folders[-1:] == ["daily"] else None, None
    testbed = "/".join(folders[-2:]).removesuffix(f"/{_NOTHING}")
    return testbed, folders[-4] if folders[-5:-4] == ["branches"] else None
