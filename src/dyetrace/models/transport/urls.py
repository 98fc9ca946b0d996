"""Server addresses, in the form that is safe to store and print."""

import re
from urllib.parse import urlsplit

from dyetrace.errors import UsageError


def public_url(url: str) -> str:
    """A base URL without its user, password and query, any of which may hold a key."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise UsageError("The base URL must look like http://HOST:PORT/v1 or https://HOST/v1.")


def trimmed(url: str, ending: str) -> str:
    """Remove the regex `ending` from a URL's path: users often paste a full endpoint URL."""
    public_url(url)
    parts = urlsplit(url)
    return parts._replace(path=re.sub(f"(?:{ending})/*$", "", parts.path)).geturl()
