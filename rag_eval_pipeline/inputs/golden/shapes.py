"""Finding the cases in a JSON or YAML file, however it arranges them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError, some_of, suggest
from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_list
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.formats.json_files import listed_rows, place_of
from rag_eval_pipeline.inputs.formats.rows import RawRow, Spelled
from rag_eval_pipeline.inputs.golden import promptfoo
from rag_eval_pipeline.inputs.golden.values import unpacked
from rag_eval_pipeline.inputs.paths import column_value
from rag_eval_pipeline.inputs.problems import Problems, excerpt
from rag_eval_pipeline.records import DEMANDS, LABELS, LISTED_CHECKS, LISTED_UNDER

EVERY_GROUP = "all"
_LIST_NAMES = {"cases", "tests", "testcases", "examples", "goldens", "items", "rows", "data"}
_QUESTION_MARKS = ("?", "？", "؟")
_SETTINGS = ("filters", "tags")
_DEFAULTS = ("defaults", "_defaults")
_ANSWERABILITY = {"answerable", "unanswerable"}


def with_defaults(
    values: dict[str, Any], defaults: dict[str, Any], may_decline: bool = True
) -> dict[str, Any]:
    """A case's own value wins, under any spelling. Mappings other than labels merge one level.

    Checks add up, since a case's own must not turn off one that is meant for all.
    """
    own = {names.field_of(name) for name in values if not names.filter_name(name)} - {None}
    if own & _ANSWERABILITY:
        own |= _ANSWERABILITY
    merged = dict(values)
    for name, default in defaults.items():
        meant = None if names.filter_name(name) else names.field_of(name)
        adds_up = meant in LISTED_CHECKS or promptfoo.is_assertion(name)
        if adds_up and may_decline and promptfoo.declines_defaults(values):
            continue
        if name not in values:
            if meant not in own or adds_up:
                merged[name] = default
        elif adds_up:
            both = (unpacked(part) for part in (default, values[name]) if part is not None)
            merged[name] = [item for part in both for item in as_list(part)]
        elif name == "checks" and all(isinstance(v, dict) for v in (default, values[name])):
            merged[name] = with_defaults(values[name], default)
        elif meant not in LABELS and all(isinstance(v, dict) for v in (default, values[name])):
            merged[name] = default | values[name]
    return merged


@dataclass
class CaseFinder:
    """Finds the rows in one file's tree: in lists, sections, keyed mappings or parallel arrays."""

    path: Path
    # Whether a key names the question, by itself or through `columns`.
    is_question: Callable[[str], bool]
    question_paths: list[str]
    problems: Problems
    # The places of list items that have labels, yet gave no case.
    _passed_over: list[str] = field(default_factory=list, init=False)

    def rows(self, tree: Any, split: str | None) -> list[RawRow]:
        if is_squad(tree):
            return list(_squad_questions(tree, self.path, self.problems))
        groups: dict[str, list[RawRow]] = {}
        for group, row in self._search(tree, ""):
            groups.setdefault(group, []).append(row)
        if not groups:
            return self._unrecognised(tree)
        for place in self._passed_over:
            self.problems.note("this has labels but no question, so it is not read.", place)
        if isinstance(tree, dict) and "" not in groups:
            for name in tree:
                is_check = names.is_demand(name) and isinstance(tree[name], list | dict)
                if (is_check or names.field_of(name) in (*_SETTINGS, *DEMANDS)) and (
                    name not in groups
                ):
                    self.problems.note(f"'{name}' applies to no case; put it under `defaults`.")
        if split == EVERY_GROUP and split not in groups:
            return [
                row._replace(values={"group": group, LISTED_UNDER: group, **row.values})
                for group, rows in groups.items()
                for row in rows
            ]
        wanted = split or (next(iter(groups)) if len(groups) == 1 else "test")
        if wanted in groups:
            if not split and len(groups) > 1:
                self.problems.note(f"of {some_of(groups, 10)}, only 'test' is read; see `split`.")
            return groups[wanted]
        raise InputError(
            f"{self.path} has no cases under '{split}'."
            if split
            else f"{self.path} has cases under several keys: {some_of(groups, 10)}.",
            f"Set `split` (--split) to one key, or to `{EVERY_GROUP}`. {suggest(wanted, groups)}",
        )

    def _is_case(self, node: Any) -> bool:
        if not isinstance(node, dict):
            return False
        inner = (
            f"{name}.{key}"
            for name, value in node.items()
            if isinstance(value, dict)
            for key in value
            if not isinstance(value[key], dict)
        )
        own = (name for name, v in node.items() if not isinstance(v, list | dict) or _is_chat(v))
        found = any(map(self.is_question, chain(own, inner)))
        return found or any(column_value(node, path) for path in self.question_paths)

    def _search(self, node: Any, group: str) -> Iterator[tuple[str, RawRow]]:
        """Rows, each with the dotted keys that lead to its list."""
        if isinstance(node, list):
            yield from self._search_list(node, group)
        elif isinstance(node, dict):
            if (table := self._table(node)) is not None:
                yield from ((group, row) for row in table)
            elif self._is_case(node) and not self._wraps_cases(node):
                yield group, RawRow(place_of(node, self.path, 1), node)
            else:
                yield from self._search_mapping(node, group)

    def _wraps_cases(self, node: dict[str, Any]) -> bool:
        """Whether the node holds a list of cases, rather than being a case with its follow-ups."""
        meanings = [names.meaning_of(name) for name in node if isinstance(node[name], str)]
        is_asked = any(
            meaning and meaning.field == "question" and meaning.clear for meaning in meanings
        )
        return any(
            isinstance(value, list) and any(map(self._is_case, value))
            for name, value in node.items()
            if name_key(name) in _LIST_NAMES
            or (not is_asked and names.field_of(name) in (None, "question"))
        )

    def _search_list(self, items: list[Any], group: str) -> Iterator[tuple[str, RawRow]]:
        if any(map(self._is_case, items)):
            for number, item in enumerate(items, 1):
                place = place_of(item, self.path, number)
                if isinstance(item, list):
                    yield from self._search_list(item, group)
                elif isinstance(item, dict):
                    yield group, RawRow(place, item)
                elif item is not None:
                    self.problems.add(place, f"{excerpt(item)} is not a case with a question")
            return
        for number, item in enumerate(items, 1):
            # A section of a list, such as a document with its questions, hands down what it says.
            shared = _handed_down(item) if isinstance(item, dict) else {}
            found = list(self._search(item, group))
            if not found and isinstance(item, dict) and any(map(names.is_plain_label, item)):
                self._passed_over.append(place_of(item, self.path, number))
            for inner, row in found:
                yield inner, row._replace(values=with_defaults(row.values, shared))

    def _search_mapping(self, node: dict[str, Any], group: str) -> Iterator[tuple[str, RawRow]]:
        defaults: dict[str, Any] = next(
            (node[key] for key in _DEFAULTS if isinstance(node.get(key), dict)), {}
        )
        rest = {name: value for name, value in node.items() if name not in _DEFAULTS}
        is_keyed = any(map(self._is_case, rest.values())) and not self._wraps_cases(rest)
        for number, (name, value) in enumerate(rest.items(), 1):
            if is_keyed and isinstance(value, dict):
                keyed = with_defaults(value, {**defaults, "id": name})
                yield group, RawRow(place_of(value, self.path, number), keyed)
            elif not self._is_case(value) and not _is_history(name):
                inner = f"{group}.{name}".lstrip(".")
                found = self._bare_questions(name, value, inner) or self._search(value, inner)
                for key, row in found:
                    yield key, row._replace(values=with_defaults(row.values, defaults))

    def _bare_questions(self, name: str, value: Any, group: str) -> list[tuple[str, RawRow]]:
        if name_key(name) not in ("questions", "queries") or not isinstance(value, list):
            return []
        return [(group, row) for row in self._table({name: value}) or []]

    def _table(self, node: dict[str, Any]) -> list[RawRow] | None:
        """The rows of a table that is stored by column, or as pandas' `split`."""
        header, data = node.get("columns"), node.get("data")
        if isinstance(header, list) and isinstance(data, list):
            if not all(isinstance(row, list) and len(row) == len(header) for row in data):
                return None
            node = {str(name): [row[at] for row in data] for at, name in enumerate(header)}
        asked = next((node[name] for name in node if self.is_question(name)), None)
        if not asked or not isinstance(asked, list | dict):
            return None
        questions = asked if isinstance(asked, list) else asked.values()
        if any(isinstance(question, list | dict) for question in questions) or self._is_case(node):
            return None
        if isinstance(asked, dict):
            return self._keyed_columns(node, asked)
        columns = {
            _singular(name): value for name, value in node.items() if isinstance(value, list)
        }
        shared = _handed_down(node)
        for name, column in list(columns.items()):
            if len(column) != len(asked):
                del columns[name]
                if names.field_of(name) == "tags":
                    shared[name] = column
                elif names.field_of(name):
                    self.problems.add(
                        str(self.path),
                        f"'{name}' has {len(column)} entries for {len(asked)} questions",
                    )
        shared = {name: value for name, value in shared.items() if name not in columns}
        return [
            RawRow(
                f"{self.path}, item {number}",
                with_defaults(dict(zip(columns, row, strict=True)), shared),
            )
            for number, row in enumerate(zip(*columns.values(), strict=True), 1)
        ]

    def _keyed_columns(self, node: dict[str, Any], asked: dict[str, Any]) -> list[RawRow]:
        """Columns keyed by row number (pandas) or by query id (LlamaIndex)."""
        columns = {
            "reference_answer" if name == "responses" else name: column
            for name, column in node.items()
            if isinstance(column, dict) and name != "corpus"
        }
        for name, column in columns.items():
            if names.field_of(name) and (strays := [key for key in column if key not in asked]):
                self.problems.add(str(self.path), f"'{name}' has no question for {some_of(strays)}")
        keys_are_ids = "queries" in node or not all(key.isdecimal() for key in asked)
        return [
            RawRow(
                f"{self.path}, key '{key}'",
                with_defaults(
                    {name: column[key] for name, column in columns.items() if key in column},
                    {"id": key} if keys_are_ids else {},
                ),
            )
            for key in asked
        ]

    def _unrecognised(self, tree: Any) -> list[RawRow]:
        """The likeliest rows, so that the message can list their columns."""
        if isinstance(tree, dict) and tree and all(map(_is_graded, tree.values())):
            return [  # judgments as pytrec_eval and ranx keep them
                RawRow(
                    place_of(judged, self.path, 1),
                    {"query_id": query, "doc_id": [name], "grade": grade},
                )
                for query, judged in tree.items()
                for name, grade in judged.items()
            ]
        if isinstance(tree, dict) and any(name.rstrip()[-1:] in _QUESTION_MARKS for name in tree):
            # Nothing says whether the values are answers or ids, so `columns` must.
            return [
                RawRow(f"{self.path}, item {number}", {"question": question, **columns})
                for number, (question, value) in enumerate(tree.items(), 1)
                for columns in [value if isinstance(value, dict) else {"value": value}]
            ]
        if isinstance(tree, dict):
            named = {
                name: value
                for name, value in tree.items()
                if isinstance(value, list) and not _is_history(name)
            }
            # The documents may be in the same file, and outnumber the questions.
            asked = [value for name, value in named.items() if self.is_question(name)]
            lists = asked or list(named.values())
            longest = max(lists, key=len, default=[])
            # Beside other lists, or the fields of a case, texts could be a query's documents.
            is_alone = len(lists) == 1 and bool(asked or not any(map(names.field_of, tree)))
            is_plain = is_alone or any(isinstance(item, dict) for item in longest)
            tree = longest if is_plain else [tree]
        items = tree if isinstance(tree, list) else []
        return [
            RawRow(
                place_of(item, self.path, number),
                item if isinstance(item, dict) else {"question": item},
            )
            for number, item in enumerate(items, 1)
        ]


def _singular(column: str) -> str:
    """Among parallel arrays, `ids` and `query_ids` hold one id for each case."""
    is_ids = names.field_of(column) is None and names.field_of(column[:-1]) == "id"
    return column[:-1] if is_ids and column.lower().endswith("s") else column


def _is_history(name: str) -> bool:
    """The turns of a history have questions and answers, but are no cases."""
    meaning = names.meaning_of(name)
    return meaning is not None and meaning.clear and meaning.field == "history"


def _is_graded(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(v, int | Spelled) for v in value.values())


def _is_chat(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict)
        and (("content" in item and "type" in item) or bool(item.keys() & {"role", "speaker"}))
        for item in value
    )


def _handed_down(section: dict[str, Any]) -> dict[str, Any]:
    """What a section says of all its cases: its plain values and its labels, but not its id."""
    return {
        name: value
        for name, value in section.items()
        if names.field_of(name) not in ("id", "question")
        and (
            not isinstance(value, list | dict)
            or (names.field_of(name) in ("tags", "filters", "relevant"))
            or names.is_demand(name)
        )
    }


def is_squad(tree: Any) -> bool:
    articles = _articles(tree)
    return bool(articles) and all(
        isinstance(article, dict)
        and isinstance(article.get("paragraphs"), list)
        and not any(map(names.is_question, article))
        for article in articles
    )


def _articles(tree: Any) -> list[Any]:
    found = tree.get("data") if isinstance(tree, dict) else tree
    return found if isinstance(found, list) else []


def _paragraphs(tree: Any, path: Path, problems: Problems) -> Iterator[tuple[str, str, RawRow]]:
    """Each paragraph with its id, which is its article's title, `#` and its number from 0."""
    seen: Counter[str] = Counter()
    for article in _articles(tree):
        title = str(article.get("title") or "")
        for row in listed_rows(article["paragraphs"], path, problems):
            yield f"{title}#{seen[title]}", title, row
            seen[title] += 1


def squad_paragraphs(tree: Any, path: Path, problems: Problems) -> Iterator[RawRow]:
    for name, title, row in _paragraphs(tree, path, problems):
        yield RawRow(row.place, {"id": name, "title": title, "text": row.values.get("context")})


def _squad_questions(tree: Any, path: Path, problems: Problems) -> Iterator[RawRow]:
    for name, _, paragraph in _paragraphs(tree, path, problems):
        for row in listed_rows(as_list(paragraph.values.get("qas") or None), path, problems):
            yield RawRow(row.place, {**row.values, "paragraph_id": name})
