"""Files that are translated in the background, while their clients ask how far they are."""

import asyncio
import logging
import math
import secrets
from collections.abc import Coroutine
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from dragoman.server.downloads import Downloads
from dragoman.server.errors import Refusal, too_busy
from dragoman.server.keys import is_among
from dragoman.server.limits import Limits

logger = logging.getLogger(__name__)

_MAX_UPLOADS = 10_000
_SECONDS_FOR_A_REFUSAL = 0.5


@dataclass
class Upload:
    """A file that is being translated, or has a `stored_name` among the downloads, or has met with a `refusal`."""

    owner: str
    id: str = field(default_factory=lambda: secrets.token_hex(16).upper())
    key: str = field(default_factory=lambda: secrets.token_hex(32).upper())
    stored_name: str | None = None
    refusal: tuple[int, str] | None = None
    characters: int = 0
    expiry: float = math.inf
    task: asyncio.Task[None] | None = None


class Uploads:
    """The uploads whose results have not been fetched. Only the event loop's thread uses them."""

    def __init__(self, downloads: Downloads, limits: Limits) -> None:
        self._downloads = downloads
        self._limits = limits
        self._uploads: dict[str, Upload] = {}

    async def start(self, owner: str, work: Coroutine[Any, Any, tuple[str, int]]) -> Upload:
        """Begin `work`, which gives a stored name and a count of characters. A quick refusal is raised here."""
        now = monotonic()
        self._uploads = {name: upload for name, upload in self._uploads.items() if upload.expiry > now}
        if len(self._uploads) >= _MAX_UPLOADS:
            work.close()
            raise too_busy()
        upload = Upload(owner)
        self._uploads[upload.id] = upload
        upload.task = asyncio.create_task(self._run(upload, work))
        await asyncio.wait([upload.task], timeout=_SECONDS_FOR_A_REFUSAL)
        if upload.refusal:
            self._uploads.pop(upload.id, None)
            raise Refusal(*upload.refusal)
        return upload

    def find(self, owner: str, document_id: str, key: str) -> Upload:
        """Return an upload to the key that made it."""
        upload = self._uploads.get(document_id)
        if upload and upload.owner == owner and is_among(key, [upload.key.encode()]) and upload.expiry > monotonic():
            return upload
        raise Refusal(404, "There is no such document. It may have expired, or have been fetched.")

    def take(self, upload: Upload) -> tuple[str, bytes]:
        """Return a translated file's stored name and content, and delete it."""
        if upload.refusal:
            raise Refusal(*upload.refusal)
        if upload.stored_name is None:
            raise Refusal(503, "Document not ready.")
        content = self._downloads.read(upload.stored_name)
        self._downloads.delete(upload.stored_name)
        del self._uploads[upload.id]
        return upload.stored_name, content

    async def _run(self, upload: Upload, work: Coroutine[Any, Any, tuple[str, int]]) -> None:
        try:
            upload.stored_name, upload.characters = await work
        except Refusal as refusal:
            upload.refusal = refusal.status, str(refusal)
        except Exception as error:
            logger.error(f"A document failed with {type(error).__name__}.")  # Its message may quote the client.
            upload.refusal = 500, "The server failed on this document."
        upload.expiry = monotonic() + self._limits.stored_seconds
