"""The exception that refuses a request, and the refusals that several modules share."""

from typing import Literal

ErrorCode = Literal["api_key", "encoding"]
"""The parameter that a client has to correct, where a page can point at a field for it."""


class Refusal(Exception):  # noqa: N818
    """A refusal's message goes to the client and never to the log, since it may quote the client's text."""

    def __init__(self, status: int, message: str, code: ErrorCode | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def too_large(unit: str, limit: int) -> Refusal:
    """Return the refusal of a request that is over a limit, and would be so at any time."""
    return Refusal(413, f"The request is over the limit of {limit:,} {unit}. Send it in parts.")


def too_busy() -> Refusal:
    """Return the refusal of a request that may succeed later."""
    return Refusal(429, "The server has as much work as it can take. Try again shortly.")


def message_field(path: str) -> str:
    """Return where an answer holds the cause of an error. That differs between DeepL's API and LibreTranslate's."""
    return "message" if path.startswith(("/v2/", "/v3/")) else "error"
