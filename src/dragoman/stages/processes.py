"""A translator whose texts are dealt out among the processes that `torchrun` started."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from dragoman.core.translator import Progress, Recall, Translation, Translator
from dragoman.runtime.cluster import join_group, share_job
from dragoman.runtime.hardware import Hardware
from dragoman.translators.segments import TranslatorWrapper, checked_texts

if TYPE_CHECKING:
    from dragoman.training.process_group import ProcessGroup

_JOB_KIND = "answer"


class _Message(BaseModel):
    """A worker's share of some texts, on its way there without `nbest_lists`, and back with only those."""

    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")

    texts: list[str] = []
    n: int = 1
    beam: int | None = None
    details: bool = False
    nbest_lists: list[list[Translation]] = []


@contextmanager
def across_processes(load: Callable[[Hardware], Translator], hardware: Hardware) -> Iterator[Translator]:
    """Give the translator that `load` makes. Under `torchrun` each process loads it, and only rank 0 goes on."""
    hardware = join_group(hardware, lambda _, group, __, own: answer_requests(group, load(own)))
    with share_job(_JOB_KIND, b"") as group:
        yield SharedTranslator(load(hardware), group) if group else load(hardware)


def answer_requests(group: "ProcessGroup", translator: Translator) -> None:
    """Translate what rank 0 sends, until it sends nothing."""
    while content := group.receive():
        request = _Message.model_validate_json(content)
        nbest_lists = translator.nbest(request.texts, request.n, beam=request.beam, details=request.details)
        group.send(_Message(nbest_lists=nbest_lists).model_dump_json().encode())


class SharedTranslator(TranslatorWrapper):
    """The translator of rank 0, which takes its turn among the workers."""

    def __init__(self, inner: Translator, group: "ProcessGroup") -> None:
        super().__init__(inner)
        self._group = group

    def nbest(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        texts = checked_texts(texts)
        group = self._group
        for rank in group.worker_ranks:
            request = _Message(texts=texts[rank :: group.size], n=n, beam=beam, details=details)
            group.send(request.model_dump_json().encode(), rank)
        shares = [self.inner.nbest(texts[:: group.size], n, beam=beam, progress=progress, details=details)]
        shares += (_Message.model_validate_json(group.receive(rank)).nbest_lists for rank in group.worker_ranks)
        return [shares[place % group.size][place // group.size] for place in range(len(texts))]

    def open_memory(self) -> Recall | None:
        return self.inner.open_memory()
