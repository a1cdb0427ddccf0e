"""Changing a golden set's file in place, so that every other byte of it stays."""

import csv
import io
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cases import CasesOptions, read_cases
from rag_eval_pipeline.inputs.formats.tables import SEARCHED_ROWS
from rag_eval_pipeline.inputs.formats.yaml_files import LOADER, YAML_LINE_BREAK, parse_yaml
from rag_eval_pipeline.inputs.golden.build import GoldenSet, derived_id
from rag_eval_pipeline.inputs.golden.files import CaseFiles
from rag_eval_pipeline.inputs.golden.promptfoo import ADDED as ASSERTED
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import decode, read_bytes
from rag_eval_pipeline.local_files import replacing
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.text_encoding import detect_encoding

_EDITABLE = (".yaml", ".yml", ".csv", ".tsv", ".jsonl", ".json")
_LIST_KEYS = ("cases", "questions", "tests")


class GoldenFile:
    """A text file of cases, which may be empty or not exist yet. A change is read back first."""

    def __init__(self, path: Path, options: CasesOptions) -> None:
        self.path, self._options, self._suffix = path, options, path.suffix.lower()
        if self._suffix not in _EDITABLE:
            raise InputError(f"{path} cannot be edited.", "Name a YAML or CSV file with --file.")
        self._content = self._on_disk()
        self._codec = options.encoding or detect_encoding(self._content)
        self._text = decode(self._content, str(path), Problems(str(path), encoding=self._codec))
        self._ending = found[0] if (found := YAML_LINE_BREAK.search(self._text)) else "\n"
        self.golden = GoldenSet([]) if self._is_empty() else self._read(path)

    def append(self, case: Case) -> Case:
        """Writes the case in the file's own spelling, and returns it as it now reads."""
        has_ids = not self.golden.cases or "id" in self.golden.columns.values()
        case = replace(case, id=case.id or derived_id(case))
        entry = self._entry(case, with_id=has_ids or case.id != derived_id(case))
        if self._suffix == ".jsonl":
            text = self._ended(self._text) + json.dumps(entry, ensure_ascii=False) + self._ending
        else:
            text = self._with_row(entry) if self._suffix.endswith("sv") else self._inserted(entry)
        *old, added = self._cases_in(text)
        given, read_back = msgspec.to_builtins(case), msgspec.to_builtins(added)
        labels = [field for field in given if field not in ("id", "filters")]
        if old != self.golden.cases or any(read_back.get(f) != given[f] for f in labels):
            raise InputError(
                f"The case would not read back from {self.path} as it was given.",
                "Nothing was changed. Add it by hand.",
            )
        self._save(text)
        return added

    def rename(self, new_names: Mapping[str, str]) -> int:
        """Rewrites these labels, but not the same words in an answer, and says how many."""

        def renamed(cases: list[Case]) -> list[Case]:
            return [
                replace(
                    case,
                    relevant={new_names.get(n, n): grade for n, grade in case.relevant.items()},
                    relevant_pages={new_names.get(n, n): p for n, p in case.relevant_pages.items()},
                    forbidden=tuple(new_names.get(name, name) for name in case.forbidden),
                )
                for case in cases
            ]

        def rewritten(text: str, places: list[re.Match[str]]) -> tuple[str, int]:
            """With the names at all the places, or else at those of each half that are labels."""
            trial = text
            for found in reversed(places):
                trial = trial[: found.start()] + new_names[found[0]] + trial[found.end() :]
            with suppress(InputError):
                cases = self._cases_in(trial)
                if cases != self._cases_in(text) and renamed(cases) == renamed(self.golden.cases):
                    return trial, len(places)
            if len(places) < 2:
                return text, 0
            text, later = rewritten(text, places[len(places) // 2 :])
            text, earlier = rewritten(text, places[: len(places) // 2])
            return text, earlier + later

        old = "|".join(map(re.escape, sorted(new_names, key=len, reverse=True)))
        places = list(re.finditer(rf"(?<![\w./-])(?:{old})(?![\w/-]|\.\w)", self._text))
        text, count = rewritten(self._text, places)
        if count:
            self._save(text)
        return count

    def _is_empty(self) -> bool:
        if self._suffix.endswith("sv"):
            return len(self._text.strip().splitlines()) < 2
        if self._suffix.startswith(".json"):
            return self._text.strip() in ("", "[]")
        tree = parse_yaml(self._text, str(self.path), Problems(str(self.path)))
        lists = [tree[key] for key in _LIST_KEYS if key in tree] if isinstance(tree, dict) else []
        return not (tree and all(lists))

    def _on_disk(self) -> bytes:
        return read_bytes(self.path) if self.path.exists() else b""

    def _read(self, path: Path) -> GoldenSet:
        update = {"source": str(path), "encoding": self._codec}
        return read_cases(self._options.model_copy(update=update), Path())

    def _cases_in(self, text: str) -> list[Case]:
        """The trial lies beside the file, where its defaults and includes are."""
        trial = self.path.with_name(f".{os.getpid()}-{self.path.name}")
        try:
            trial.parent.mkdir(parents=True, exist_ok=True)
            trial.write_bytes(text.encode(self._codec))
            return self._read(trial).cases
        except (InputError, OSError, UnicodeError) as error:
            cause = str(getattr(error, "cause", error)).replace(trial.name, self.path.name)
            raise InputError(f"With this change, {cause}", "Nothing was changed.") from None
        finally:
            trial.unlink(missing_ok=True)

    def _save(self, text: str) -> None:
        if self._on_disk() != self._content:
            raise InputError(f"{self.path} was changed meanwhile.", "Run the command again.")
        try:
            with replacing(self.path.resolve()) as draft:
                draft.write_bytes(text.encode(self._codec))
                if self.path.exists():
                    shutil.copymode(self.path, draft)
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}.") from None

    def _ended(self, text: str) -> str:
        return text + self._ending * (text[-1:] not in ("", "\n", "\r"))

    def _with_row(self, entry: dict[str, Any]) -> str:
        """A field that the table lacks becomes a new last column."""
        lines = self._ended(self._text).splitlines(keepends=True) or [self._ending]
        readings = (
            (at, separator, [cell.strip() for cell in cells])
            for separator in ("\t" if self._suffix == ".tsv" else ",", *",;\t|")
            for at, line in enumerate(lines[:SEARCHED_ROWS])
            for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
        )
        at, separator, header = max(readings, key=lambda read: len({*read[2]} & {*self._columns}))
        if new := [column for column in entry if column not in header]:
            start = [lines[at].rstrip("\r\n")] * bool(header)
            lines[at] = separator.join([*start, *new]) + self._ending
        row = io.StringIO()
        writer = csv.writer(row, delimiter=separator, lineterminator=self._ending)
        writer.writerow(_cell(entry.get(column, "")) for column in (*header, *new))
        return "".join(lines) + row.getvalue()

    @property
    def _columns(self) -> Mapping[str, str]:
        """Column to field. A table that has only its header yet is taken at its word."""
        header = re.split(r"[,;\t|]", self._text.strip()) if self._suffix.endswith("sv") else ()
        return self.golden.columns or {c: f for c in header if (f := names.field_of(c))}

    def _entry(self, case: Case, with_id: bool) -> dict[str, Any]:
        spelled = {
            field: column
            for column, field in reversed([*self._columns.items()])
            if column not in ASSERTED and not names.filter_name(column)
        }
        entry: dict[str, Any] = {}
        for field, value in msgspec.to_builtins(case).items():
            if field == "id" and not with_id:
                continue
            if field == "answerable" and "unanswerable" in spelled:
                field, value = "unanswerable", not value
            column = spelled.get(field, field)
            if field in ("relevant", "relevant_chunks") and set(value.values()) == {1}:
                value = list(value)
            if field == "answers" and len(value) == 1 and not column.endswith("s"):
                value = value[0]
            wrapper, dot, inner = column.partition(".")
            if dot and not self._suffix.endswith("sv"):
                entry.setdefault(wrapper, {})[inner] = value
            else:
                entry[column] = value
        return entry

    def _inserted(self, entry: dict[str, Any]) -> str:
        text, ending = self._text, self._ending
        unicode = self._codec.startswith("utf")
        node = self._list_node()

        def block(indent: int) -> str:
            dumped = yaml.safe_dump(
                [entry], sort_keys=False, allow_unicode=unicode, width=sys.maxsize
            )
            return "".join(f"{' ' * indent}{line}{ending}" for line in dumped[:-1].split("\n"))

        def at_line_start(position: int, lines: str) -> str:
            return self._ended(text[:position]) + lines + text[position:]

        if node is None:
            return at_line_start(len(text), f"cases:{ending}{block(2)}")
        if not node.value:  # `cases: []`, or `cases:` and nothing
            start = len(text[: node.start_mark.index].rstrip(" "))
            text = text[:start] + text[node.end_mark.index :]
            return at_line_start(_next_line(text, start), block(2 * bool(node.start_mark.column)))
        end = node.value[-1].end_mark.index
        if node.flow_style:
            return f"{text[:end]}, {json.dumps(entry, ensure_ascii=not unicode)}{text[end:]}"
        first_line = YAML_LINE_BREAK.split(text)[node.value[-1].start_mark.line]
        indent = (
            first_line.index("-") if first_line.lstrip().startswith("-") else node.start_mark.column
        )
        return at_line_start(_after_item(text, end, indent), block(indent))

    def _list_node(self) -> Any:
        """The list that holds the last case, or the empty place for one; None in an empty file."""
        nodes = [n for root in yaml.compose_all(self._text, LOADER) for n in _walk(root)]
        if not self.golden.cases:
            keyed = [
                value
                for node in nodes[:1]
                if isinstance(node, yaml.MappingNode)
                for key, value in node.value
                if key.value in _LIST_KEYS and not value.value
            ]
            return next(iter(keyed or [n for n in nodes if isinstance(n, yaml.SequenceNode)]), None)
        problems = Problems(str(self.path), encoding=self._options.encoding)
        files = CaseFiles(self._options.columns, problems, self._options.split)
        place = files.file_rows(self.path)[-1].place
        for node in nodes:
            if isinstance(node, yaml.SequenceNode) and node.value:
                last = node.value[-1]
                if isinstance(last, yaml.MappingNode) and place.endswith(
                    f", line {last.start_mark.line + 1}"
                ):
                    return node
        raise InputError(f"The cases of {self.path} are not a list.", "Add the case by hand.")


def _cell(value: Any) -> str:
    is_one_word = isinstance(value, list | tuple) and re.fullmatch(
        r"[\w./#-]+", " ".join(map(str, value))
    )
    if is_one_word:
        return str(value[0])
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _walk(node: Any) -> Iterator[Any]:
    yield node
    if isinstance(node, yaml.CollectionNode):
        for item in node.value:
            yield from _walk(item[1] if isinstance(item, tuple) else item)


def _next_line(text: str, position: int) -> int:
    found = YAML_LINE_BREAK.search(text, position)
    return found.end() if found else len(text)


def _after_item(text: str, end: int, indent: int) -> int:
    """A block ends where the next token starts: go back over comments that are not its own."""
    starts = [0, *(found.end() for found in YAML_LINE_BREAK.finditer(text, 0, end))]
    if text[starts[-1] : end].strip():
        starts.append(_next_line(text, end))
    while len(starts) > 1:
        line = text[starts[-2] : starts[-1]]
        if line.strip() and not (line.lstrip().startswith("#") and line.index("#") <= indent):
            break
        starts.pop()
    return starts[-1]
