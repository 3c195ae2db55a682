"""The facts of GeoQuery, and an interpreter that evaluates a logical form against them."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from terms import AND, LAMBDA, Term, operands, type_of

from dragoman import DragomanError
from dragoman.formats.lines import read_lines

_FACT = re.compile(r"(\w+)\((.*)\)\s*\.")
_VALUE = re.compile(r"'([^']*)'|(-?\d[\d.]*(?:e[+-]?\d+)?)")
_MAJOR = {"city": 150_000, "river": 750, "lake": 750}  # the least size, as the corpus's own interpreter has it
_COMPARISONS = {">": operator.gt, "<": operator.lt, "=": operator.eq, "equals": operator.eq}
_SYNONYMS = {"town": "city", "in": "loc", "capital2": "capital"}


class Entity(NamedTuple):
    """A thing on the map. A city has the abbreviation of its state."""

    kind: str
    name: str
    state: str = ""

    def __str__(self) -> str:
        return f"{self.name}, {self.state}" if self.state else self.name


Value = Entity | str | float
_USA = Entity("country", "usa")


class Geobase:
    """The sets and the relations that the constants of the forms denote."""

    def __init__(self, path: Path) -> None:
        self._sets: dict[str, set[Entity]] = defaultdict(set)
        self._relations: dict[str, dict[Entity, set[Value]]] = defaultdict(lambda: defaultdict(set))
        self._entities: dict[str, set[Entity]] = defaultdict(set)
        for number, line in enumerate(map(str.strip, read_lines(path)), 1):
            try:
                if line and not line.startswith("%"):
                    name, values = _FACT.fullmatch(line).groups()
                    self._add_fact(
                        name, *(float(digits) if digits else text for text, digits in _VALUE.findall(values))
                    )
            except (AttributeError, IndexError, TypeError, ValueError):
                raise DragomanError(f"{path}, line {number}: this is not a fact of GeoQuery's.") from None
        totals = {name: sum(self._values(name, self._sets["state"])) for name in ("population", "area")}
        self._add(_USA, "usa:co", **totals, size=totals["area"], density=totals["population"] / (totals["area"] or 1))
        self._everything = {
            value for pairs in self._relations.values() for key in pairs for value in (key, *pairs[key])
        }

    def names(self) -> Iterator[tuple[str, str]]:
        """Yield the name of each entity, with each constant that denotes it."""
        for constant, entities in self._entities.items():
            if not constant.endswith("_city:c"):
                yield from ((entity.name, constant) for entity in entities)

    def answer(self, form: Term) -> frozenset[Value]:
        """Return what a form denotes. That is always a set, since a superlative may have ties."""

        @cache
        def evaluate(term: Term, variables: tuple[Value | None, ...]) -> Any:
            return self._evaluate(term, variables, within)

        def within(term: Term, variables: tuple[Value | None, ...]) -> Any:
            """Forget the variables that a term does not use, so that it is evaluated once for all their values."""
            used = _free_variables(term)
            return evaluate(term, tuple(value if index in used else None for index, value in enumerate(variables)))

        return within(form, ())

    def _evaluate(self, term: Term, variables: tuple[Value | None, ...], evaluate: Callable[..., Any]) -> Any:
        """Return a truth value for a formula, and else a set."""
        if isinstance(term, int):
            return frozenset([variables[term]])
        if isinstance(term, str):
            name = term.rpartition(":")[0].replace("_", " ")
            literals = {"i": float, "n": str}
            return frozenset(
                [literals[type_of(term)](name)] if type_of(term) in literals else self._entities.get(term, ())
            )
        if term[0] == LAMBDA:
            return frozenset(value for value in self._domain(term[1]) if evaluate(term[1], (value, *variables)))
        name = term[0].rpartition(":")[0]
        arguments = (evaluate(argument, variables) for argument in term[1:])
        if name in ("and", "or"):
            return (all if name == "and" else any)(arguments)
        first = next(arguments)
        if name in ("argmax", "argmin", "sum"):
            measures = [(size, value) for value in first for size in evaluate(term[2][1], (value, *variables))]
            if name == "sum":
                return frozenset([sum(size for size, _ in measures)])
            best = (max if name == "argmax" else min)((size for size, _ in measures), default=None)
            return frozenset(value for size, value in measures if size == best)
        match name, *arguments:
            case ["not"]:
                return not first
            case ["exists"]:
                return bool(first)
            case ["the"]:
                return first
            case ["count"]:
                return frozenset([float(len(first))])
            case [_] if type_of(term[0]).endswith(",t>"):
                return not first.isdisjoint(self._sets[_SYNONYMS.get(name, name)])
            case [_]:
                return frozenset(self._values(name, first))
            case [_, second] if name in _COMPARISONS:
                pairs = product(first, second)
                return any(type(left) is type(right) and _COMPARISONS[name](left, right) for left, right in pairs)
            case [_, second]:
                return not second.isdisjoint(self._values(name, first))
        raise DragomanError(f"The interpreter does not know `{name}` with {len(term) - 1} arguments.")

    def _domain(self, body: Term) -> Iterable[Value]:
        """Return the values that a lambda's variable can have: those of a noun in its body, if that has one."""
        nouns = [part[0] for part in operands(AND, body) if isinstance(part, tuple) and part[1:] == (0,)]
        names = [noun.rpartition(":")[0] for noun in nouns if type_of(noun).endswith(",t>")]
        return min((self._sets[_SYNONYMS.get(name, name)] for name in names), key=len, default=self._everything)

    def _values(self, relation: str, subjects: Iterable[Value]) -> list[Any]:
        pairs = self._relations[_SYNONYMS.get(relation, relation)]
        return [value for subject in subjects for value in pairs.get(subject, ())]

    def _add(self, entity: Entity, constant: str, states: Iterable[str] = (), **values: Value) -> Entity:
        self._sets[entity.kind].add(entity)
        self._entities[constant.replace(". ", " ").replace(" ", "_")].add(entity)
        if entity != _USA:
            self._relations["loc"][entity].update([_USA], (Entity("state", state) for state in states))
        for relation, value in {"named": entity.name, **values}.items():
            self._relations[relation][entity].add(value)
        if values.get("size", 0) > _MAJOR.get(entity.kind, float("inf")):
            self._sets["major"].add(entity)
        return entity

    def _add_city(self, state: str, abbreviation: str, name: str, **values: Value) -> Entity:
        city = Entity("city", name, abbreviation)
        self._entities[f"{name}_city:c".replace(" ", "_")].add(city)
        return self._add(city, f"{name} {abbreviation}:c", [state], **values)

    def _add_fact(self, kind: str, name: str, *values: Any) -> None:
        state = Entity("state", name)
        if kind == "state":
            abbreviation, capital, population, area = values[:4]
            city = self._add_city(name, abbreviation, capital)
            self._sets["capital"].add(city)
            self._add(
                state, f"{name}:s", capital=city, population=population, area=area, size=area, density=population / area
            )
        elif kind == "city":
            self._add_city(name, *values[:2], population=values[2], size=values[2])
        elif kind == "river":
            river = self._add(Entity(kind, name), f"{name} river:r", values[1:], len=values[0], size=values[0])
            for bank in values[1:]:
                self._relations["next_to"][Entity("state", bank)].add(river)
        elif kind == "lake":
            self._add(Entity(kind, name), f"{name}:l", values[1:], area=values[0], size=values[0])
        elif kind == "border":
            self._relations["next_to"][state].update(Entity("state", neighbour) for neighbour in values[1:])
        elif kind == "mountain":
            self._add(Entity(kind, values[1]), f"mount {values[1]}:m", [name], elevation=values[2], size=values[2])
        elif kind == "highlow":
            for place, height in (values[3:5], values[1:3]):
                point = self._add(Entity("place", place), f"{place}:lo", [name], elevation=height, size=height)
                self._entities[f"{place}:m".replace(" ", "_")].add(point)
            self._relations["high_point"][state].add(point)
            self._relations["elevation"][state].add(height)


def write_answer(values: Iterable[Value]) -> str:
    """Return an answer for a person to read."""
    spellings = {f"{value:,.2f}".removesuffix(".00") if isinstance(value, float) else str(value) for value in values}
    return "; ".join(sorted(spellings)) or "The facts hold none."


@cache
def _free_variables(term: Term) -> frozenset[int]:
    if not isinstance(term, tuple):
        return frozenset([term] if isinstance(term, int) else [])
    if term[0] == LAMBDA:
        return frozenset(index - 1 for index in _free_variables(term[1]) if index)
    return frozenset().union(*map(_free_variables, term))
