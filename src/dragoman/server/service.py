"""The work behind the routes, apart from HTTP: texts and documents, translated in their turn."""

import asyncio
import gc
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from dragoman.core.translator import Translation, Translator
from dragoman.formats.languages import Direction
from dragoman.server.documents import Document, DocumentJob, DocumentResult
from dragoman.server.downloads import Downloads
from dragoman.server.errors import too_busy
from dragoman.server.limits import Limits
from dragoman.server.metrics import Metrics
from dragoman.server.pieces import Pieces
from dragoman.server.routing import Route, Router
from dragoman.server.scheduler import NBestLists, Query, Scheduler

_MAX_INLINE_LENGTH = 5000

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


class Service:
    """The service holds all that a server's requests share: the router, the scheduler and the stored files."""

    def __init__(self, translators: Sequence[Translator], limits: Limits) -> None:
        self.limits = limits
        self.router = Router(translators)
        self.metrics = Metrics()
        self.scheduler = Scheduler(limits, self.metrics.batch_size.observe)
        self.downloads = Downloads(limits)
        self.metrics.queued.set_function(lambda: self.scheduler.queued_characters)
        self._cutting_thread = ThreadPoolExecutor(1, "cutting")
        self._document_threads = ThreadPoolExecutor(limits.documents, "documents")
        # A parsed document takes up to some hundred times its size, so large ones take turns. They do so on one thread,
        # because malloc keeps what a thread has freed for that thread.
        self._large_document_thread = ThreadPoolExecutor(1, "large documents")
        self._running_documents = set[Future[DocumentResult]]()

    def close(self) -> None:
        """Stop the threads, and delete the stored files."""
        self.scheduler.close()
        self._cutting_thread.shutdown()
        self._document_threads.shutdown()
        self._large_document_thread.shutdown()
        self.downloads.close()

    async def translate(self, texts: Sequence[str], route: Route, n: int, details: bool) -> NBestLists:
        """Return up to `n` candidates for each text."""
        if route.translator is None:
            return [[Translation(text, 0.0, 0.0)] for text in texts]
        query = Query(route.translator, n, details)
        length = sum(map(len, texts))
        pieces = await self._compute(length, Pieces, texts, route.translator, self.scheduler.max_piece_length(query))
        nbest_lists = await asyncio.wrap_future(self.scheduler.submit(query, pieces.texts))
        return await self._compute(length, pieces.join, nbest_lists, n)

    async def translate_documents(self, documents: Sequence[Document], direction: Direction) -> DocumentResult:
        """Translate one request's documents on a worker thread. The source language may be `auto`."""
        self.router.parse_target(direction.target)
        if len(self._running_documents) >= self.limits.documents:
            raise too_busy()
        job = DocumentJob(documents, direction, self.router, self.scheduler, self.limits)
        if any(document.is_larger_than(self.limits.small_document_bytes) for document in documents):
            future = self._large_document_thread.submit(job.run)
            self._large_document_thread.submit(gc.collect)  # Parse trees hold cycles, and the next needs the memory.
        else:
            future = self._document_threads.submit(job.run)
        self._running_documents.add(future)
        future.add_done_callback(self._running_documents.discard)
        try:
            return await asyncio.wrap_future(future)
        finally:
            job.abandon()

    async def _compute(
        self, text_length: int, function: Callable[[*_Arguments], _Result], *arguments: *_Arguments
    ) -> _Result:
        """Call a function that works through a text, off the event loop if the text is long enough to block that."""
        if text_length <= _MAX_INLINE_LENGTH:
            return function(*arguments)
        return await asyncio.wrap_future(self._cutting_thread.submit(function, *arguments))
