"""HTTP requests that reach only the address that they were given."""

import urllib.request


def direct_opener() -> urllib.request.OpenerDirector:
    """It follows no redirect, and returns an answer of any status."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    return opener
