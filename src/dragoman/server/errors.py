"""How a request is refused."""


class Refusal(Exception):  # noqa: N818
    """Its message goes to the client, and never to the log, since it may quote the client's text."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def too_large(what: str, limit: int) -> Refusal:
    return Refusal(413, f"The request is over the limit of {limit:,} {what}. Send it in parts.")


def too_busy() -> Refusal:
    return Refusal(429, "The server has as much work as it can take. Try again shortly.")
