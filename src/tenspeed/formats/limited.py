"""Reading a whole file that may be missing, or too large for memory."""

from pathlib import Path

from tenspeed.errors import TenspeedError


def read_limited(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise TenspeedError(
            f"{path}: cannot read it ({error.strerror}). Check the path."
        ) from error
    if len(content) > max_bytes:
        raise TenspeedError(f"{path}: it is over {max_bytes // 2**20} MiB, the limit. Split it.")
    return content
