"""From the rows of a table, or of a JSON or YAML file, to documents."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs.column_names import mapped_columns, name_key
from rag_eval_pipeline.inputs.formats.json_files import listed_rows, place_of
from rag_eval_pipeline.inputs.formats.rows import Row, id_text, is_blank, plain, scalar_text
from rag_eval_pipeline.inputs.golden import squad
from rag_eval_pipeline.inputs.golden.values import unpacked
from rag_eval_pipeline.inputs.paths import column_paths, root_of, with_paths
from rag_eval_pipeline.inputs.problems import Problems, Unreadable
from rag_eval_pipeline.inputs.text import tidy
from rag_eval_pipeline.records import Document, digest

# For each field, groups of names. The first group that a row has decides; two of it are ambiguous.
_NAMES = {
    "id": (
        "id",
        "docid documentid docno corpusid",
        "passageid pid chunkid uid uuid",
        "path filepath filename file url source",
    ),
    "text": ("text content contents body pagecontent", "passage document context abstract"),
    "title": ("title", "heading headline"),
    "metadata": ("metadata meta",),
}


def _field_of(name: str) -> str | None:
    key = name_key(name)
    return next((f for f, groups in _NAMES.items() if key in " ".join(groups).split()), None)


class RowDocuments:
    def __init__(self, columns: Mapping[str, str | None], problems: Problems) -> None:
        self._mapping = columns
        self._problems = problems
        self._paths = column_paths(columns, problems)
        self._plans: dict[tuple[str, ...], dict[str, str]] = {}
        self._mapped: dict[str, str] | None = None

    def header_score(self, cells: Sequence[str]) -> int:
        named = {name_key(name) for pair in self._mapping.items() for name in pair if name}
        named |= {name_key(root_of(path)) for path in self._paths}
        return sum(bool(_field_of(c) or name_key(c) in named) for c in cells if len(c) < 100)

    def is_text(self, column: str) -> bool:
        opposite = [pair for pair in self._mapping.items() if column in pair]
        return _field_of(column) == "text" or any("text" in pair for pair in opposite)

    def read(self, rows: Iterable[Row]) -> Iterator[tuple[str, Document]]:
        """Each document with its place."""
        for row in rows:
            values = with_paths(self._paths, row, self._problems)
            layout = tuple(values)
            if layout not in self._plans:
                self._plans[layout] = self._plan(layout, row.place)
            try:
                yield row.place, self._document(values, self._plans[layout])
            except Unreadable as error:
                self._problems.add(row.place, str(error))

    def _plan(self, layout: tuple[str, ...], place: str) -> dict[str, str]:
        """Field to column. The first row settles which fields every row must have."""
        if self._mapped is None:
            self._mapped = mapped_columns(self._mapping, layout, _NAMES, _field_of, place)
        plan = {field: column for column, field in self._mapped.items() if field in _NAMES}
        free = [column for column in layout if column not in self._mapped]
        for field, groups in _NAMES.items():
            for group in groups if field not in plan else ():
                found = [column for column in free if name_key(column) in group.split()]
                if len(found) > 1:
                    raise InputError(
                        f"{place}: {some_of(found)} could each be the document's {field}.",
                        f"Choose with `columns: {{{field}: {found[0]}}}` under `corpus`.",
                    )
                if found:
                    plan[field] = found[0]
                    break
        if self._is_of_questions(layout, plan):
            return {field: plan[field] for field in ("text", "title") if field in plan}
        if self._plans:
            first = next(iter(self._plans.values()))
            return plan | {"id": first["id"]} if "id" in first and "id" not in plan else plan
        if "text" not in plan:
            raise InputError(
                f"{place}: none of the columns ({some_of(layout, 20)}) is recognised as the text.",
                "Name it with `columns: {text: NAME}` under `corpus`.",
            )
        if "id" not in plan:
            self._problems.note(
                "no column is recognised as the id, so ids are made from the texts. "
                "Name one with `columns: {id: NAME}` under `corpus`."
            )
        return plan

    def _is_of_questions(self, columns: Iterable[str], plan: dict[str, str]) -> bool:
        """In a table of questions with their contexts, the id and the rest are the question's."""
        is_context = name_key(plan.get("text", "")) == "context" and not self._mapping
        return is_context and "question" in map(name_key, columns)

    def _document(self, values: dict[str, Any], plan: dict[str, str]) -> Document:
        # What a path takes from a column is not kept a second time, in the metadata.
        sources = {root_of(plan["text"])} - {*plan.values()} if "text" in plan else ()
        rest = {name: value for name, value in values.items() if name not in sources}
        found = {field: rest.pop(column, None) for field, column in plan.items()}
        if "text" not in found and not found.get("title"):
            raise Unreadable("the document has no text")
        text, title = scalar_text(found.get("text")), scalar_text(found.get("title")).strip()
        name = id_text(found["id"]).strip() if "id" in found else derived_id(title, text)
        if not name:
            raise Unreadable("the document has no id")
        if "id" not in plan and self._is_of_questions(rest, plan):
            return Document(name, text, title)
        given = found.get("metadata")
        metadata = plain(unpacked(given), tidy) if not is_blank(given) else {}
        if not isinstance(metadata, dict):
            metadata = {plan["metadata"]: metadata}
        metadata |= {
            column: plain(value, tidy)
            for column, value in rest.items()
            if not is_blank(value) and name_key(column) not in ("embedding", "embeddings", "vector")
        }
        return Document(name, text, title, metadata)


def derived_id(title: str, text: str) -> str:
    return "d-" + digest([title, text])[:16]


# Finding the documents in a JSON or YAML file.


_WRAPPERS = ("corpus", "documents", "docs", "passages", "data", "items")


def brings_cases(tree: Any) -> bool:
    """SQuAD and LlamaIndex's question-and-context pairs hold both documents and questions."""
    return squad.is_squad(tree) or (isinstance(tree, dict) and {"corpus", "queries"} <= set(tree))


def tree_rows(
    tree: Any, path: Path, is_text: Callable[[str], bool], problems: Problems
) -> Iterator[Row]:
    if squad.is_squad(tree):
        return squad.paragraph_rows(tree, path, problems)
    if isinstance(tree, dict):
        wrapped = (tree[key] for key in _WRAPPERS if isinstance(tree.get(key), list | dict))
        tree = next(wrapped, tree)
    if isinstance(tree, list):
        return listed_rows(tree, path, problems)
    if not isinstance(tree, dict):
        raise InputError(f"{path} holds no documents.", "Give a list of {id, text}.")
    if any(isinstance(value, str) and is_text(name) for name, value in tree.items()):
        return listed_rows([tree], path, problems)
    return (
        Row(
            place_of(value, path, number),
            {"id": name, **(value if isinstance(value, dict) else {"text": value})},
        )
        for number, (name, value) in enumerate(tree.items(), 1)
    )
