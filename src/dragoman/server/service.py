"""The work behind the routes, apart from HTTP: texts and documents, translated in their turn."""

import asyncio
import gc
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from dragoman.core.corpus import Unit
from dragoman.core.errors import DragomanError
from dragoman.core.translator import Translation, Translator
from dragoman.formats.languages import Direction
from dragoman.server.documents import Adaptation, Document, DocumentJob, DocumentResult
from dragoman.server.downloads import Downloads
from dragoman.server.errors import Refusal, too_busy, too_large
from dragoman.server.limits import Limits
from dragoman.server.metrics import Metrics
from dragoman.server.pieces import Pieces
from dragoman.server.routing import Route, Router
from dragoman.server.scheduler import NBestLists, Query, Scheduler
from dragoman.translators.memory import WithMemory

logger = logging.getLogger(__name__)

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
        self._running_documents = set[Future[Any]]()
        self._learning_thread = ThreadPoolExecutor(1, "learning")
        self._waiting_corrections = 0

    def close(self) -> None:
        """Stop the threads, and delete the stored files."""
        self.scheduler.close()
        self._learning_thread.shutdown()
        self._cutting_thread.shutdown()
        self._document_threads.shutdown()
        self._large_document_thread.shutdown()
        self.downloads.close()

    def require_within_limits(self, texts: Sequence[str]) -> None:
        """Refuse a request with too many texts or characters."""
        if len(texts) > self.limits.texts:
            raise too_large("texts", self.limits.texts)
        if sum(map(len, texts)) > self.limits.characters:
            raise too_large("characters", self.limits.characters)

    async def translate(
        self, texts: Sequence[str], route: Route, n: int, details: bool, by_sentence: bool = False
    ) -> tuple[NBestLists, list[list[tuple[str, Translation]]]]:
        """Return up to `n` candidates for each text, and for each text the pieces that it was translated in."""
        if route.translator is None:
            return [[Translation(text, 0.0, 0.0)] for text in texts], [[] for _ in texts]
        query = Query(route.translator, n, details)
        length = sum(map(len, texts))
        pieces = await self._compute(
            length, Pieces, texts, route.translator, self.scheduler.max_piece_length(query), by_sentence
        )
        nbest_lists = await asyncio.wrap_future(self.scheduler.submit(query, pieces.texts))
        return await self._compute(length, pieces.join, nbest_lists, n), pieces.pair(nbest_lists)

    async def learn(self, translator: Translator, unit: Unit) -> None:
        """Teach a translator a pair, and return once that is on the disk."""
        path = translator.learnt.path if isinstance(translator, WithMemory) else None
        if path and path.exists() and path.stat().st_size > self.limits.learnt_bytes:
            raise Refusal(507, "The model has learnt as much as the server allows. Train it anew on those pairs.")
        if self._waiting_corrections >= self.limits.queued_requests:
            raise too_busy()
        self._waiting_corrections += 1
        try:
            await asyncio.wrap_future(self._learning_thread.submit(translator.learn, [unit]))  # type: ignore[list-item]
        except DragomanError as error:
            logger.error(error.message)  # it names the server's folder, and nothing of the client's
            raise Refusal(503, "The correction could not be stored, so it has not been learnt.") from None
        finally:
            self._waiting_corrections -= 1

    async def translate_documents(
        self, documents: Sequence[Document], direction: Direction, adapt: Adaptation | None = None
    ) -> DocumentResult:
        """Translate one request's documents on a worker thread. The source language may be `auto`."""
        self.router.parse_target(direction.target)
        job = DocumentJob(documents, direction, self.router, self.scheduler, self.limits)
        try:
            return await self.work_on(documents, partial(job.run, adapt))
        finally:
            job.abandon()

    async def work_on(self, documents: Sequence[Document], work: Callable[[], _Result]) -> _Result:
        """Do some work on a request's documents on a worker thread, when their size lets them have one."""
        if len(self._running_documents) >= self.limits.documents:
            raise too_busy()
        if any(document.is_larger_than(self.limits.small_document_bytes) for document in documents):
            future = self._large_document_thread.submit(work)
            self._large_document_thread.submit(gc.collect)  # Parse trees hold cycles, and the next needs the memory.
        else:
            future = self._document_threads.submit(work)
        self._running_documents.add(future)
        future.add_done_callback(self._running_documents.discard)
        return await asyncio.wrap_future(future)

    async def _compute(
        self, text_length: int, function: Callable[[*_Arguments], _Result], *arguments: *_Arguments
    ) -> _Result:
        """Call a function that works through a text, off the event loop if the text is long enough to block that."""
        if text_length <= _MAX_INLINE_LENGTH:
            return function(*arguments)
        return await asyncio.wrap_future(self._cutting_thread.submit(function, *arguments))
