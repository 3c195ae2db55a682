"""What the routes ask for, apart from HTTP: texts and documents, translated in their turn."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from dragoman.core.errors import DragomanError
from dragoman.core.translator import Translation, Translator
from dragoman.documents.files import sample_text, translate_content
from dragoman.documents.passages import Source
from dragoman.formats.languages import Direction
from dragoman.server.errors import Refusal, too_busy
from dragoman.server.metrics import Metrics
from dragoman.server.pieces import Pieces
from dragoman.server.routing import Router
from dragoman.server.scheduler import Lists, Query, Scheduler
from dragoman.server.settings import Limits
from dragoman.server.uploads import Downloads

AUTO = "auto"


class Service:
    def __init__(self, translators: Sequence[Translator], limits: Limits) -> None:
        self.router, self.limits, self.metrics = Router(translators), limits, Metrics()
        self.scheduler, self.downloads = Scheduler(limits, self.metrics.batch_size.observe), Downloads(limits)
        self.metrics.queued.set_function(lambda: self.scheduler.queued_characters)
        self._parsers, self._at_work = ThreadPoolExecutor(limits.documents, "documents"), set[Future[Any]]()

    def close(self) -> None:
        self.scheduler.close()
        self._parsers.shutdown()
        self.downloads.close()

    def choose_source(self, source: str, target: str, texts: Sequence[str]) -> tuple[str, float | None]:
        """With the confidence, if it was detected."""
        return (
            self.router.detect_source(texts, target) if source.lower() == AUTO else (self.router.language(source), None)
        )

    async def translate(self, texts: Sequence[str], source: str, target: str, n: int, details: bool) -> Lists:
        if (translator := self.router.route(source, target)) is None:
            return [[Translation(text, 0.0, 0.0)] for text in texts]
        pieces = Pieces(texts, translator)
        return pieces.join(
            await asyncio.wrap_future(self.scheduler.submit(Query(translator, n, details), pieces.texts))
        )

    async def translate_documents(
        self, contents: Sequence[bytes], suffix: str, source: str, target: str
    ) -> tuple[list[bytes], str, float | None]:
        """With the source's language, as `choose_source` gives it. Files are parsed on threads of their own."""
        if len(self._at_work) >= self.limits.documents:
            raise too_busy()
        work = _Documents(self, contents, suffix, source, target)
        self._at_work.add(future := self._parsers.submit(work.run))
        future.add_done_callback(self._at_work.discard)
        try:
            return await asyncio.wrap_future(future)
        except DragomanError as error:
            raise Refusal(400, str(error)) from None
        finally:
            work.abandon()


class _Documents:
    def __init__(self, service: Service, contents: Sequence[bytes], suffix: str, source: str, target: str) -> None:
        self._service, self._source, self._target = service, source, target
        # The client's name for it is the client's text, which no message may carry into the log.
        self._files = [Source(Path(f"upload{suffix}"), own, Direction(source, target), None) for own in contents]
        self._waiting: Future[Lists] | None = None
        self._is_wanted = True

    def run(self) -> tuple[list[bytes], str, float | None]:
        samples = list(map(sample_text, self._files)) if self._source.lower() == AUTO else []
        source, confidence = self._service.choose_source(self._source, self._target, samples)
        if (translator := self._service.router.route(source, self._target)) is None:
            return [file.content for file in self._files], source, confidence
        files = (file._replace(direction=Direction(source, self._target)) for file in self._files)
        translate = partial(self._translate, translator)
        return [translate_content(file, translate).content for file in files], source, confidence

    def abandon(self) -> None:
        self._is_wanted = False
        if self._waiting:
            self._waiting.cancel()

    def _translate(self, translator: Translator, texts: list[str], needs_links: bool) -> list[Translation]:
        pieces = Pieces(texts, translator)
        self._waiting = self._service.scheduler.submit(Query(translator, 1, needs_links), pieces.texts)
        if not self._is_wanted:
            self._waiting.cancel()
        return [best for best, *_ in pieces.join(self._waiting.result())]
