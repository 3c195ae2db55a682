"""The pretrained models that `--init auto` may begin from, and downloading one without waiting on a hub that hangs."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.engines.neural.pretrained.conversion import open_family
from dragoman.engines.neural.pretrained.hub import HubFiles
from dragoman.engines.neural.pretrained.repository import WEIGHT_FILES
from dragoman.formats.languages import Direction, base_language, is_one_language

logger = logging.getLogger(__name__)

COMMERCIAL_LICENCES = {"apache-2.0", "mit", "cc-by-4.0", "cc0-1.0", "bsd-3-clause"}
"""The licences under which a model is chosen unasked, as model cards spell them."""

_SECONDS_FOR_ANSWER = 4
_SECONDS_FOR_CHUNK = 10  # the hub's client reports a download ten megabytes at a time


class KnownBase(NamedTuple):
    """A row of the table of pretrained models."""

    name: str
    """Its name on Hugging Face, in which {source} and {target} stand for bare language codes."""
    licence: str
    """What its publisher states. A model's own card outranks this."""
    sources: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """The languages that it is tried for. With none, the model's own files decide."""


_ROMANCE = ("fr", "es", "it", "pt", "ro", "ca", "gl", "oc")
BASES = [
    KnownBase("Helsinki-NLP/opus-mt-{source}-{target}", "cc-by-4.0"),
    KnownBase("Helsinki-NLP/opus-mt-tc-big-{source}-{target}", "cc-by-4.0"),
    KnownBase("Helsinki-NLP/opus-mt-en-ROMANCE", "cc-by-4.0", ("en",), _ROMANCE),
    KnownBase("Helsinki-NLP/opus-mt-ROMANCE-en", "cc-by-4.0", _ROMANCE, ("en",)),
    KnownBase("google-t5/t5-small", "apache-2.0", ("en",), ("de", "fr", "ro")),
    KnownBase("facebook/m2m100_418M", "mit"),
]
"""In order of preference. NLLB is not here, since its licence is non-commercial."""


class _OutageError(DragomanError):
    """The hub gave no answer, so there is no use in asking it for another model."""


def list_bases(direction: Direction) -> list[KnownBase]:
    """List the models that may translate in `direction`, the best first. Some may not exist."""
    if not (is_one_language(direction.source) and is_one_language(direction.target)):
        return []
    source = base_language(direction.source)
    target = base_language(direction.target)
    return [
        base._replace(name=base.name.format(source=source, target=target))
        for base in BASES
        if source != target and source in (base.sources or [source]) and target in (base.targets or [target])
    ]


class BaseFetcher:
    """It fetches models for a direction. Once the hub has failed to answer, it takes only those in the cache."""

    def __init__(self, direction: Direction, require_room: Callable[[int], None]) -> None:
        """`require_room` is told the bytes of a model's weights before they are downloaded, and may refuse them."""
        self._direction = direction
        self._require_room = require_room
        self._outage: str | None = None

    def fetch(self, base: KnownBase, budget: Budget) -> Path:
        """Return the model's folder in the hub's cache, with all its files, or raise an error that says why not."""
        hub = _WatchedHubFiles(base.name, self._outage)
        try:
            return hub.watch(lambda: self._fetch_files(base, hub), budget)
        except _OutageError as error:
            if self._outage:
                raise
            self._outage = error.message
            return self.fetch(base, budget)

    def _fetch_files(self, base: KnownBase, hub: "_WatchedHubFiles") -> Path:
        is_cached = hub.is_cached(WEIGHT_FILES)
        size = hub.measure_weights()
        self._require_room(size)
        family = open_family(Path(base.name), hub)
        if not family.knows(self._direction):
            raise DragomanError(f"it does not translate {self._direction}")
        licence = family.repository.read_licence() or base.licence
        if licence.lower() not in COMMERCIAL_LICENCES:
            raise DragomanError(f"its licence, {licence}, may not allow commercial use")
        facts = f"{size / 1e6:,.0f} MB, licence {licence}"
        if is_cached:
            logger.info(f"Trying {base.name} ({facts}), which was downloaded before.")
        else:
            logger.info(
                f"Downloading {base.name} from Hugging Face ({facts}). "
                "None of your text is sent. --init none trains without it."
            )
        return family.repository.weight_files()[0].parent


class _WatchedHubFiles(HubFiles):
    """A repository whose requests are made on a thread that can be given up on, whatever timeouts the client has."""

    def __init__(self, name: str, outage: str | None) -> None:
        """With an `outage`, which says what went wrong before, no request is made."""
        super().__init__(Path(f"hf:{name}"))
        self._outage = outage
        self._answer_due: float | None = None

    def watch(self, work: Callable[[], Path], budget: Budget) -> Path:
        """Return the result of `work`, unless the hub falls silent or the download outlasts `budget`."""
        result = Future[Path]()

        def run() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        worker = threading.Thread(target=run, daemon=True)
        worker.start()
        try:
            while worker.is_alive():
                worker.join(0.05)
                if (due := self._answer_due) and time.monotonic() > due:
                    raise _OutageError("Hugging Face does not answer")
                if due and budget.is_spent():
                    raise _OutageError("downloading is too slow for the minutes given")
        finally:
            self._outage = self._outage or "it was given up on"
        return result.result()

    def measure_weights(self) -> int:
        """Return the bytes of the model's weights. For one that is not cached, this is the first request."""
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

        if self.is_cached(WEIGHT_FILES) and (path := self.find(WEIGHT_FILES)):
            return path.stat().st_size
        for name in (name for name in WEIGHT_FILES if not name.endswith(".json")):
            self._expect_answer(_SECONDS_FOR_ANSWER)
            try:
                return get_hf_file_metadata(hf_hub_url(self.name, name)).size or 0
            except errors.RemoteEntryNotFoundError:
                continue
            except errors.HfHubHTTPError:
                break
            except Exception as error:  # the network's errors have no common base
                raise _OutageError("Hugging Face cannot be reached") from error
            finally:
                self._answer_due = None
        raise DragomanError("Hugging Face does not offer it")

    def _download(self, name: str, optional: bool) -> Path | None:
        # A cached model was whole when it was last used, so a file that it lacks is not worth waiting for.
        if optional and self._outage:
            return None
        self._expect_answer(_SECONDS_FOR_CHUNK if name in WEIGHT_FILES else _SECONDS_FOR_ANSWER)
        try:
            return super()._download(name, optional)
        finally:
            self._answer_due = None

    def _reach_hub(self, name: str) -> None:
        """Do nothing: `watch` cuts short the retries that this would spare."""

    def _fetch(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils.tqdm import tqdm

        expect_answer = self._expect_answer

        class ReportingBar(tqdm):
            def update(self, n: float | None = 1) -> Any:
                expect_answer(_SECONDS_FOR_CHUNK)
                return super().update(n)

        return Path(hf_hub_download(self.name, name, revision=self._revision, tqdm_class=ReportingBar))

    def _expect_answer(self, seconds: float) -> None:
        """Give the hub so long for its next sign of life. Once it has been given up on, this ends the thread's work."""
        if self._outage:
            raise _OutageError(self._outage)
        self._answer_due = time.monotonic() + seconds
