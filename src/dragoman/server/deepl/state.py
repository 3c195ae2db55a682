"""What the requests of DeepL's API share: glossaries, uploads, and each key's usage."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from starlette.requests import Request

from dragoman.core.translator import Translator
from dragoman.formats.languages import Direction, base_language
from dragoman.server.deepl.glossaries import GlossaryStore
from dragoman.server.deepl.schemas import Directed
from dragoman.server.deepl.uploads import Uploads
from dragoman.server.documents import Adaptation
from dragoman.server.errors import Refusal
from dragoman.server.routing import Route
from dragoman.server.service import Service
from dragoman.translators.memory import WithMemory

_GLOSSARIES_KEPT_READY = 8
_MAX_GLOSSARIES_AT_ONCE = 5


class State:
    """The state of DeepL's API, beside the service that it shares with LibreTranslate's."""

    def __init__(self, service: Service, glossary_store: Path, *, has_keys: bool) -> None:
        self.service = service
        self.glossaries = GlossaryStore(glossary_store, service.limits)
        self.uploads = Uploads(service.downloads, service.limits)
        router = service.router
        routes = (router.route(source, target, ()) for source, target in router.pairs)
        self.glossary_directions = list(dict.fromkeys(map(_direction_of, filter(_takes_terms, routes))))
        self._has_keys = has_keys
        self._usage = Counter[str]()
        self._with_terms = lru_cache(_GLOSSARIES_KEPT_READY)(self._build_with_terms)

    def count_usage(self, owner: str, characters: int = 0) -> int:
        """Add to the characters that a key has had translated, and return them. Without keys, all share one count."""
        account = owner if self._has_keys else ""
        self._usage[account] += characters
        return self._usage[account]

    def glossary_direction(self, source: str, target: str) -> Direction:
        """Return the direction under which terms for a client's codes are kept."""
        route = self.service.router.route(source, target, ())
        if route.confidence is not None or not _takes_terms(route):
            raise Refusal(400, "No model follows a glossary in that direction. See /v2/glossary-language-pairs.")
        return _direction_of(route)

    def adaptation(self, body: Directed, owner: str) -> Adaptation | None:
        """Return what gives a route the request's glossaries, if it names any. Calling that may read the disk."""
        glossary_ids = list(filter(None, [body.glossary_id, *body.glossary_ids]))
        if glossary_ids and not body.source_lang:
            raise Refusal(400, "A glossary can be used only with `source_lang`.")
        if len(glossary_ids) > _MAX_GLOSSARIES_AT_ONCE:
            raise Refusal(400, f"At most {_MAX_GLOSSARIES_AT_ONCE} glossaries can be used at once.")
        return partial(self._follow, owner, glossary_ids) if glossary_ids else None

    def _follow(self, owner: str, glossary_ids: Sequence[str], route: Route) -> Route:
        infos = [self.glossaries.find(owner, glossary_id) for glossary_id in glossary_ids]
        direction = _direction_of(route)
        if not _takes_terms(route) or not all(direction in info.counts for info in infos):
            raise Refusal(400, f"The glossary has no terms for {direction.source} to {direction.target}.")
        revisions = tuple((info.id, info.revision) for info in infos)
        return route._replace(translator=self._with_terms(route.translator, direction, owner, revisions))

    def _build_with_terms(
        self, translator: WithMemory, direction: Direction, owner: str, revisions: tuple[tuple[str, str], ...]
    ) -> Translator:
        """`revisions` are each glossary's id and revision, so that a change is not answered from the cache."""
        dictionaries = (self.glossaries.read(owner, glossary_id).get(direction, {}) for glossary_id, _ in revisions)
        return translator.with_terms(pair for terms in dictionaries for pair in terms.items())


def state_of(request: Request) -> State:
    """Return the state of the server that has the request."""
    return request.app.state.deepl


def _direction_of(route: Route) -> Direction:
    """DeepL's glossaries make no difference between the variants of a language."""
    return Direction(base_language(route.source), base_language(route.target))


def _takes_terms(route: Route) -> bool:
    return isinstance(route.translator, WithMemory) and route.translator.takes_terms
