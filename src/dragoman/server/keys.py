"""Checking a client's API key."""

import hmac
from collections.abc import Iterable


def is_among(key: str, keys: Iterable[bytes]) -> bool:
    """Tell whether a key is one of the server's. All are compared, so that the time does not tell which matched."""
    matches = [hmac.compare_digest(key.encode(), known) for known in keys]
    return any(matches)
