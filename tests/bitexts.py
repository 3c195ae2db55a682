"""Random parallel text with a vocabulary as uneven as a real one, in languages that no detector knows."""

import random
from itertools import accumulate

_WORDS = 600
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, _WORDS + 1)))


def make_vocabulary(consonants, vowels, seed):
    rng = random.Random(seed)
    words = {}
    while len(words) < _WORDS:
        words["".join(rng.choice(consonants) + rng.choice(vowels) for _ in range(rng.randint(1, 4)))] = None
    return list(words)


SOURCE_WORDS = make_vocabulary("ptkmnsl", "aiu", 1)
TARGET_WORDS = make_vocabulary("bdgrvzw", "eoy", 2)


def make_bitext(count, seed=0):
    """Return different pairs of sentences that translate each other word for word."""
    rng = random.Random(seed)
    pairs = {}
    while len(pairs) < count:
        ranks = rng.choices(range(_WORDS), cum_weights=_WEIGHTS, k=rng.randint(4, 14))
        sides = (" ".join(words[rank] for rank in ranks).capitalize() + "." for words in (SOURCE_WORDS, TARGET_WORDS))
        pairs[tuple(sides)] = None
    return list(pairs)


def make_sentences(language, count, seed=0):
    """Return sentences of real English, German or French words, of which those with one seed translate each other."""
    rng = random.Random(seed)
    slots = [phrases.split("|") for phrases in _PHRASES[language]]
    choices = ([rng.randrange(len(slot)) for slot in slots] for _ in range(count))
    return [" ".join(slot[index] for slot, index in zip(slots, choice, strict=True)) + "." for choice in choices]


_PHRASES = {
    "en": [
        "The old woman|My younger brother|Our new neighbour|The tired teacher|A little girl|Your best friend",
        "is looking for|has bought|never sells|would like|always forgets|is painting",
        "the green bicycle|a wooden table|these beautiful flowers|the heavy suitcase|a small house|the broken clock",
        "this morning|in the kitchen|with great pleasure|after the holidays|without any help|behind the church",
    ],
    "de": [
        "Die alte Frau|Mein jüngerer Bruder|Unser neuer Nachbar|Der müde Lehrer|Ein kleines Mädchen|Dein bester Freund",
        "sucht|kaufte|verkauft niemals|möchte|vergisst immer|streicht",
        "das grüne Fahrrad|einen Holztisch|diese schönen Blumen|den schweren Koffer|ein kleines Haus|die kaputte Uhr",
        "heute Morgen|in der Küche|mit großem Vergnügen|nach den Ferien|ohne jede Hilfe|hinter der Kirche",
    ],
    "fr": [
        "La vieille femme|Mon frère cadet|Notre nouveau voisin|Le professeur fatigué|Une petite fille|Ton meilleur ami",
        "cherche|a acheté|ne vend jamais|voudrait|oublie toujours|peint",
        "le vélo vert|une table en bois|ces belles fleurs|la lourde valise|une petite maison|l'horloge cassée",
        "ce matin|dans la cuisine|avec grand plaisir|après les vacances|sans aucune aide|derrière l'église",
    ],
}
