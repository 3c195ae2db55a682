"""Reading a request of DeepL's API, and telling whose it is."""

import hashlib
from typing import TypeVar

from starlette.requests import Request

from dragoman.server.deepl.schemas import Parameters
from dragoman.server.errors import Refusal
from dragoman.server.keys import is_among
from dragoman.server.schemas import read_body

_Body = TypeVar("_Body", bound=Parameters)


async def read_owned(request: Request, schema: type[_Body]) -> tuple[_Body, str]:
    """Return a request's parameters and its owner, which is a digest of its key. A server without keys takes any."""
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    has_header = scheme.lower() == "deepl-auth-key"
    if has_header:
        key = key.strip()
        _check_key(request, key)  # before the parameters, so that a stranger learns nothing from their faults
    body = await read_body(request, schema, repeated="text")
    if not has_header:
        key = body.api_key or ""
        _check_key(request, key)
    return body, hashlib.sha256(key.encode()).hexdigest()


def _check_key(request: Request, key: str) -> None:
    keys = request.app.state.keys
    if keys and not is_among(key, keys):
        raise Refusal(403, "Authorization failed. Send the header `Authorization: DeepL-Auth-Key` with a valid key.")
