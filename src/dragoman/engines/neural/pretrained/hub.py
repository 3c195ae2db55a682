"""Telling a model's name on Hugging Face from a path, and fetching its files through the hub's cache."""

import difflib
import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.formats.languages import is_language_code

logger = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"(?P<prefix>hf:/?)?(?P<owner>\w[\w.-]{0,95})/(?P<repository>\w[\w.-]{0,95})", re.ASCII)
_SNAPSHOT = re.compile(r"models--(?P<owner>[^/]+?)--(?P<repository>[^/]+)/snapshots/(?P<commit>\w+)$")
_LANGUAGE_PAIR = re.compile(r"([a-z]{2,3})[-_]([a-z]{2,3})")
_PUBLISHERS = {"facebook", "google", "google-t5", "helsinki-nlp"}
_USUAL_FOLDERS = (
    *("artifacts", "build", "cache", "checkpoints", "ckpt", "data", "dist", "engines", "experiments", "exports"),
    *("models", "mt", "out", "outputs", "pretrained", "results", "runs", "systems", "tmp", "trained", "work"),
)
_TYPO_SIMILARITY = 0.8


def is_hub_name(model: Path) -> bool:
    """Tell whether `model` has the form `hf:owner/name`, or `owner/name` where there is no folder `owner`."""
    return _HUB_NAME.fullmatch(model.as_posix()) is not None and not model.parent.exists()


def identify_snapshot(folder: Path) -> tuple[str, str] | None:
    """Return the name and the commit of the repository that `folder` holds, if it is in the hub's cache."""
    snapshot = _SNAPSHOT.search(folder.as_posix())
    return (f"{snapshot['owner']}/{snapshot['repository']}", snapshot["commit"]) if snapshot else None


class HubFiles:
    """The files of one repository on Hugging Face. Those in the hub's cache are used without a network."""

    def __init__(self, model: Path) -> None:
        """`model` must satisfy `is_hub_name`. A name that is more likely a mistyped path is refused."""
        parts = _HUB_NAME.fullmatch(model.as_posix())
        assert parts is not None
        self.name = f"{parts['owner']}/{parts['repository']}"
        self._revision: str | None = None
        self._has_reached_hub = False
        if not parts["prefix"] and self._looks_like_path(parts["owner"], parts["repository"]):
            raise DragomanError(
                f"{self.name} is not a folder: there is no {parts['owner']} in {Path.cwd()}. Check the path. "
                f"If you mean a model on Hugging Face, write hf:{self.name}."
            )

    def find(self, names: Iterable[str], *, optional: bool = False) -> Path | None:
        """Return the first of `names` that is cached, else download the first that the repository has.

        An `optional` file counts as absent if the hub cannot be reached, since the cache may not record its absence.
        """
        cached = {name: self._look_up_in_cache(name) for name in names}
        paths = [Path(entry) for entry in cached.values() if isinstance(entry, str)]
        downloads = (self._download(name, optional) for name, entry in cached.items() if entry is None)
        path = paths[0] if paths else next(filter(None, downloads), None)
        if path and self._revision is None:
            self._revision = path.parent.name  # so that all the files are of one commit
        return path

    def is_cached(self, names: Iterable[str]) -> bool:
        """Tell whether one of `names` can be had without the network."""
        return any(isinstance(self._look_up_in_cache(name), str) for name in names)

    def _looks_like_path(self, owner: str, repository: str) -> bool:
        """Anyone can register `models` on the hub, so a name that reads as a path must not be looked up there."""
        if owner.lower() in _PUBLISHERS:
            return False
        folders = [path.name.lower() for path in Path().glob("*/")]
        if difflib.get_close_matches(owner.lower(), [*_USUAL_FOLDERS, *folders], cutoff=_TYPO_SIMILARITY):
            return True
        pair = _LANGUAGE_PAIR.fullmatch(repository)
        is_named_as_ours = pair is not None and all(map(is_language_code, pair.groups()))
        return is_named_as_ours and self._look_up_in_cache("config.json") is None

    def _look_up_in_cache(self, name: str) -> object:
        """Return the file's path as a string, None if the cache knows nothing, or a marker if there is no such file."""
        from huggingface_hub import errors, try_to_load_from_cache

        try:
            return try_to_load_from_cache(self.name, name, revision=self._revision)
        except errors.HFValidationError as error:
            raise self._not_found() from error

    def _download(self, name: str, optional: bool) -> Path | None:
        from huggingface_hub import errors

        try:
            self._reach_hub(name)
            return self._fetch(name)
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.RepositoryNotFoundError as error:
            raise self._not_found() from error
        except Exception as error:  # the network's errors have no common base
            if optional and not self._has_reached_hub:
                return None
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise DragomanError(
                f"{self.name} is not a folder, and its {name} cannot be downloaded from Hugging Face ({cause}). "
                "Check the name and the network, or download the model elsewhere and give its folder."
            ) from error

    def _fetch(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.name, name, revision=self._revision))

    def _reach_hub(self, name: str) -> None:
        """Fail at once if there is no network, where a download would retry for half a minute."""
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

        if self._has_reached_hub:
            return
        # Any answer will do. The download meets the same error, and retries if it is a 429 or a 5xx.
        with suppress(errors.HfHubHTTPError):
            get_hf_file_metadata(hf_hub_url(self.name, name, revision=self._revision))
        self._has_reached_hub = True
        if self._revision is None:
            logger.info(f"{self.name} is not a folder, so it is fetched from Hugging Face.")

    def _not_found(self) -> DragomanError:
        return DragomanError(
            f"{self.name} is not a folder, nor a model on Hugging Face that is open to you. Check the name; "
            "for a private or gated model, set HF_TOKEN."
        )
