"""The work behind the routes, apart from HTTP: texts and documents, translated in their turn."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from dragoman.core.translator import Translation, Translator
from dragoman.formats.languages import Direction
from dragoman.server.documents import Document, DocumentJob, DocumentResult
from dragoman.server.errors import too_busy
from dragoman.server.metrics import Metrics
from dragoman.server.pieces import Pieces
from dragoman.server.routing import Router
from dragoman.server.scheduler import Lists, Query, Scheduler
from dragoman.server.settings import Limits
from dragoman.server.uploads import Downloads


class Service:
    """The service holds all that a server's requests share: the router, the scheduler and the stored files."""

    def __init__(self, translators: Sequence[Translator], limits: Limits) -> None:
        self.limits = limits
        self.router = Router(translators)
        self.metrics = Metrics()
        self.scheduler = Scheduler(limits, self.metrics.batch_size.observe)
        self.downloads = Downloads(limits)
        self.metrics.queued.set_function(lambda: self.scheduler.queued_characters)
        self._document_threads = ThreadPoolExecutor(limits.documents, "documents")
        self._running_documents = set[Future[DocumentResult]]()

    def close(self) -> None:
        """Stop the threads, and delete the stored files."""
        self.scheduler.close()
        self._document_threads.shutdown()
        self.downloads.close()

    async def translate(self, texts: Sequence[str], direction: Direction, n: int, details: bool) -> Lists:
        """Return up to `n` candidates for each text."""
        translator = self.router.route(direction.source, direction.target)
        if translator is None:
            return [[Translation(text, 0.0, 0.0)] for text in texts]
        pieces = Pieces(texts, translator)
        future = self.scheduler.submit(Query(translator, n, details), pieces.texts)
        return pieces.join(await asyncio.wrap_future(future))

    async def translate_documents(self, documents: Sequence[Document], direction: Direction) -> DocumentResult:
        """Translate one request's documents on a worker thread. The source language may be `auto`."""
        if len(self._running_documents) >= self.limits.documents:
            raise too_busy()
        job = DocumentJob(self.router, self.scheduler, documents, direction)
        future = self._document_threads.submit(job.run)
        self._running_documents.add(future)
        future.add_done_callback(self._running_documents.discard)
        try:
            return await asyncio.wrap_future(future)
        finally:
            job.abandon()
