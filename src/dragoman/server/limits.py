"""The limits of a server. The command line reads this module too, so it imports nothing heavy."""

from dataclasses import dataclass

MAX_HEAD_BYTES = 2**20
"""The size of a request's address and headers. Some clients put a whole file in the address."""


@dataclass(frozen=True)
class Limits:
    """The most that a server takes, for one request and for all of them together."""

    body_bytes: int = 10 * 2**20
    """The size of a request, an upload included."""
    characters: int = 200_000
    """The characters in all the texts of one request to translate."""
    texts: int = 1000
    """The texts in a list."""
    alternatives: int = 10
    queued_requests: int = 256
    queued_characters: int = 5_000_000
    """The characters that wait for translating, of all requests together. This is also the most in one file."""
    documents: int = 8
    """The files and HTML that are being worked on at once."""
    stored_bytes: int = 2**30
    """The size of the translated files that wait to be fetched."""
    stored_seconds: float = 1800
    """How long a translated file waits to be fetched."""
    body_seconds: float = 120
    """How long a client may take to send a body."""
    held_bytes: int = 2**28
    """The size of the bodies of all requests under way."""
    learnt_bytes: int = 2**30
    """The size of a model's learnt pairs, beyond which it takes no more from clients."""
    small_document_bytes: int = 2**19
    """The unpacked size of a document that is begun at once. Larger ones take turns."""
    glossaries: int = 1000
    """The glossaries that one key may store."""
    glossary_bytes: int = 2**21
    """The size of the terms of one stored glossary."""
    stored_glossary_bytes: int = 2**28
    """The size of all keys' glossaries together."""
