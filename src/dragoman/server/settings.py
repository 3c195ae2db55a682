"""What can be set about a server. The command line reads this too, so it imports nothing heavy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 10 * 2**20
    """Of a request, an upload included."""
    characters: int = 200_000
    """In all the texts of one request to translate."""
    texts: int = 1000
    """In a list."""
    alternatives: int = 10
    queued_requests: int = 256
    queued_characters: int = 5_000_000
    """That wait, of all requests together. This is also the most in one file."""
    documents: int = 8
    """Files and HTML that are being worked on at once."""
    stored_bytes: int = 2**30
    """Of translated files that wait to be fetched."""
    stored_seconds: float = 1800
