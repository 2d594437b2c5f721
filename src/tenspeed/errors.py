"""The one error that users are meant to see."""


class TenspeedError(Exception):
    """Wrong usage or unusable input. The message names the file, the cause and the fix."""
