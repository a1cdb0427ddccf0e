"""The rows of a golden set's files: one file, a folder, or those that a pattern matches."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs import label_file, limits, names
from rag_eval_pipeline.inputs.column_names import name_key, words_of
from rag_eval_pipeline.inputs.formats.rows import RawRow, id_text, is_blank, number_of
from rag_eval_pipeline.inputs.formats.tables import TABLES, TREES, TableSettings, format_of
from rag_eval_pipeline.inputs.golden.promptfoo_files import Configuration, is_configuration
from rag_eval_pipeline.inputs.golden.shapes import CaseFinder, with_defaults
from rag_eval_pipeline.inputs.golden.values import NOTHING
from rag_eval_pipeline.inputs.names import SHEET
from rag_eval_pipeline.inputs.paths import column_paths, root_of
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import first_line, reading

_DEFAULTS = ("_defaults.json", "_defaults.yaml", "_defaults.yml")
UNREAD_FORMATS = ("xls", "ods", "numbers", "docx", "pdf")
_KNOWN_FORMATS = f"{', '.join([*TREES, *TABLES])}, trec"
_SUMMARY = frozenset(
    words_of(
        "total totals subtotal grand sum average averages avg mean median overall summary count "
        "min max std macro micro score scores accuracy precision recall mrr ndcg f1 hit pass rate "
        "summe gesamt durchschnitt mittelwert moyenne somme promedio média media totale 合计 总计 "
        "平均 平均值 平均分 合計 평균 합계 итого всего среднее"
    )
)
_FILLERS = re.compile(r"\d+|n|k|of|all|questions|cases|rows")


@dataclass
class CaseFiles:
    """Reads files into rows. `columns` is the user's mapping, which helps to find the header."""

    columns: Mapping[str, str | None]
    problems: Problems
    split: str | None = None
    sheet: str | None = None

    def file_rows(self, path: Path, named_format: str | None = None) -> list[RawRow]:
        with reading(path):
            limits.check_size(path, path.stat().st_size)
        kind = format_of(path, named_format)
        if kind not in TREES and kind not in TABLES:
            kind = self._sniff(path, named_format)
        table = TableSettings(self._header_score, self.problems, self.sheet)
        if kind in TABLES:
            if self.split:
                self.problems.note("`split` does not apply to a table, so every row is read.")
            rows = without_footers(list(TABLES[kind](path, table)), self.problems)
            return _as_one_set(rows, self._field_of, self.problems)
        tree = TREES[kind](path, self.problems)
        if is_configuration(tree):
            return Configuration(path, self._is_question, table).rows(tree)
        finder = CaseFinder(path, self._is_question, self._question_paths, self.problems)
        return without_footers(finder.rows(tree, self.split), self.problems)

    def single_file_rows(self, path: Path, named_format: str | None) -> list[RawRow]:
        defaults = _inherited(path.parent, path.parent, self.problems)
        return _under(defaults, self.file_rows(path, named_format))

    def folder_rows(self, root: Path, pattern: str = "**/*") -> Iterator[RawRow]:
        """Every file's rows, in the order of their paths, under the defaults of their folders."""
        paths = files_within(root, pattern)
        readable = [path for path in paths if format_of(path) in TREES | TABLES]
        if skipped := [path.name for path in paths if format_of(path) not in TREES | TABLES]:
            self.problems.note(f"not read, being in no format for cases: {some_of(skipped)}.")
        defaults: dict[Path, dict[str, Any]] = {}
        for path in readable:
            try:
                if path.parent not in defaults:
                    defaults[path.parent] = {}
                    defaults[path.parent] = _inherited(root, path.parent, self.problems)
                yield from _under(defaults[path.parent], self.file_rows(path))
            except InputError as error:
                self.problems.add_error(error)

    @cached_property
    def _mapped(self) -> dict[str, str | None]:
        """The key of every name in `columns`, and the field that stands opposite it."""
        pairs = [(left, right) for left, right in self.columns.items() if right]
        both_ways = [*pairs, *((right, left) for left, right in pairs)]
        return {name_key(name): names.field_of(other) for name, other in both_ways}

    @cached_property
    def _question_paths(self) -> list[str]:
        return [
            *filter(self._is_question, [*names.PATHS, *column_paths(self.columns, self.problems)])
        ]

    def _field_of(self, name: str) -> str | None:
        return self._mapped.get(name_key(name)) or names.field_of(name)

    def _is_question(self, name: str) -> bool:
        keys = (name_key(name), name_key(name.removeprefix("vars.")))
        return "question" in map(self._mapped.get, keys) or names.is_question(name)

    def _header_score(self, cells: Sequence[str]) -> int:
        short = [cell for cell in cells if len(cell) < 100]
        roots = [root_of(path) for path in self._question_paths]
        if not any(self._is_question(cell) or cell in roots for cell in short):
            return 0
        return sum(bool(names.field_of(cell) or name_key(cell) in self._mapped) for cell in short)

    def _sniff(self, path: Path, named_format: str | None) -> str:
        if named_format or format_of(path) in UNREAD_FORMATS:
            raise InputError(
                f"Cases cannot be read from the format '{format_of(path, named_format)}'.",
                f"Save {path.name} as one of: {_KNOWN_FORMATS}.",
            )
        first = first_line(path, self.problems) or "["
        if first.startswith(("[", "{")):
            return "json"
        if any(self._header_score(first.replace('"', "").split(mark)) for mark in ",;\t|"):
            return "csv"
        raise InputError(
            f"The format of {path} cannot be told from its name or its first line.",
            f"Set `format` (--format) to one of: {_KNOWN_FORMATS}.",
        )


def files_within(root: Path, pattern: str) -> list[Path]:
    """Without hidden files, defaults and the labels of a review."""
    return [
        path
        for path in sorted(root.glob(pattern))
        if path.is_file()
        and path.name not in _DEFAULTS
        and not path.name.endswith(label_file.SUFFIX)
        and not any(part.startswith((".", "~$")) for part in path.relative_to(root).parts)
    ]


def _under(defaults: dict[str, Any], rows: list[RawRow]) -> list[RawRow]:
    """A table cannot leave a key out, so there an empty cell takes the default."""
    if not defaults:
        return rows
    return [
        row._replace(values=with_defaults(given, defaults))
        for row in rows
        for given in [{k: v for k, v in row.values.items() if not (row.flat and is_blank(v))}]
    ]


def _inherited(root: Path, folder: Path, problems: Problems) -> dict[str, Any]:
    """The defaults of a folder, over those of the folders above it."""
    above = _inherited(root, folder.parent, problems) if root in folder.parents else {}
    for path in (folder / name for name in _DEFAULTS):
        if path.is_file():
            own = TREES[format_of(path)](path, problems) or {}
            if not isinstance(own, dict):
                raise InputError(f"{path} should hold one mapping of fields to their defaults.")
            return with_defaults(own, above)
    return above


def without_footers(rows: list[RawRow], problems: Problems) -> list[RawRow]:
    """Without the rows at the end of each sheet that have only figures and a word for their sum."""
    kept: list[RawRow] = []
    for _, sheet in groupby(rows, key=lambda row: row.values.get(SHEET)):
        own = list(sheet)
        while len(own) > 1 and _is_footer(own[-1]):
            problems.note("this sums up the table, and is not read.", own.pop().place)
        kept += own
    return kept


def _as_one_set(
    rows: list[RawRow], field_of: Callable[[str], str | None], problems: Problems
) -> list[RawRow]:
    """Where each sheet numbers its cases anew, an id starts with the name of its sheet."""
    if not rows or SHEET not in rows[0].values:
        return rows

    def repeats(field: str) -> int:
        """How many of the field's values stand in more than one sheet."""
        placed = {
            (row.values[SHEET][0], str(value))
            for row in rows
            for name, value in row.values.items()
            if field_of(name) == field and not is_blank(value)
        }
        return sum(count > 1 for count in Counter(value for _, value in placed).values())

    sizes = Counter(row.values[SHEET][0] for row in rows)
    if repeats("question") > min(sizes.values()) / 2:
        raise InputError(
            f"The sheets of {problems.source} repeat each other's questions: {some_of(sizes, 10)}.",
            "Choose one with `sheet` (--sheet).",
        )
    for row in rows if repeats("id") else ():
        for name, value in row.values.items():
            if field_of(name) == "id" and not is_blank(value):
                row.values[name] = f"{row.values[SHEET][0]}/{id_text(value)}"
    return rows


def _is_footer(row: RawRow) -> bool:
    cells = [value for name, value in row.values.items() if name != SHEET]
    texts = [str(value) for value in cells if not _is_figure(value)]
    words = [word for text in texts for word in words_of(text) if not _FILLERS.fullmatch(word)]
    is_named = (
        len(texts) == 1 and bool(words) and _SUMMARY.issuperset(words) and "?" not in texts[0]
    )
    return len(cells) > 1 and (is_named or (not texts and is_blank(cells[0])))


def _is_figure(value: Any) -> bool:
    text = str(value).strip().casefold()
    is_word = is_blank(value) or text in (*NOTHING, "true", "false", "[]")
    return is_word or number_of(text.removesuffix("%")) is not None
