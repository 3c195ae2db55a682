"""A pipeline's two halves as plain lines of tokens, for another engine to translate in between."""

from collections.abc import Iterator

from dragoman.core.errors import DragomanError
from dragoman.core.vocabulary import Vocabulary
from dragoman.text.pipeline import Pipeline, Sentence
from dragoman.text.sentences import join_translations
from dragoman.text.subwords.bpe import words_of
from dragoman.text.word_pipeline import PLACEHOLDER_ID, WordPipeline

SPECIAL_NAMES = ("<blank>", "<unk>", "<s>", "</s>")


def token_names(pipeline: Pipeline, vocabulary: Vocabulary) -> list[str]:
    """Return a different name for every id. A subword that spells nothing, or what another does, is named by its id."""
    names: dict[str, None] = {}
    for token, spelling in enumerate([*SPECIAL_NAMES, *pipeline.spellings(vocabulary)]):
        name = spelling
        while not name or name in names:
            name += f"<{token}>"
        names[name] = None
    return list(names)


class TokenLines:
    """Preprocessing and postprocessing for an exported model."""

    def __init__(self, pipeline: Pipeline, longest: int) -> None:
        self._pipeline = pipeline
        self._longest = longest
        self._lines_read = 0
        self._source_names = token_names(pipeline, pipeline.source_vocabulary)
        self._target_ids = {name: token for token, name in enumerate(token_names(pipeline, pipeline.target_vocabulary))}

    def tokenize(self, text: str) -> list[str]:
        """Return a line of tokens for each sentence of `text` that is to be translated."""
        sentences = (part for part in self._pipeline.segment(text, self._longest) if isinstance(part, Sentence))
        return [" ".join(self._names(sentence)) for sentence in sentences]

    def detokenize(self, text: str, translations: Iterator[str]) -> str:
        """Return the translation of `text`, made from as many `translations` as `tokenize` gave lines for it."""
        parts = self._pipeline.segment(text, self._longest)
        rendered = [self._render(part, translations) if isinstance(part, Sentence) else part for part in parts]
        translation = join_translations(rendered, [isinstance(part, Sentence) for part in parts])
        return self._pipeline.rules.finish_text(translation, text)

    def _render(self, sentence: Sentence, translations: Iterator[str]) -> str:
        if (line := next(translations, None)) is None:
            raise DragomanError("There are too few lines of tokens. Give one for each that `tokenize` printed.")
        self._lines_read += 1
        try:
            ids = self._ids(sentence, words_of(line))
        except KeyError as unknown:
            raise DragomanError(
                f"Line {self._lines_read} of the tokens has {unknown.args[0][:40]!r}, which is not a token of this "
                "model. Give the exported model's output unchanged, with spaces between the tokens."
            ) from None
        return self._pipeline.restore(sentence, self._pipeline.render(sentence, ids))

    def _names(self, sentence: Sentence) -> list[str]:
        return [self._source_names[token] for token in sentence.ids]

    def _ids(self, sentence: Sentence, names: list[str]) -> list[int]:
        return [self._target_ids[name] for name in names]


class WordLines(TokenLines):
    """Token lines for Moses, which copies unknown words. It tells no links, so placeholders keep their order."""

    _pipeline: WordPipeline

    def _names(self, sentence: Sentence) -> list[str]:
        names = self._source_names
        tokens = zip(sentence.ids, self._pipeline.split(sentence.masked.with_placeholders), strict=True)
        return [names[token] if token < len(names) else self._pipeline.escape(word) for token, word in tokens]

    def _ids(self, sentence: Sentence, names: list[str]) -> list[int]:
        source_ids = dict(zip(self._names(sentence), sentence.ids, strict=True))
        ids = [source_ids.get(name) or self._target_ids[name] for name in names]
        placeholder_ids = iter(self._pipeline.placeholder_ids)
        return [next(placeholder_ids, token) if token == PLACEHOLDER_ID else token for token in ids]
