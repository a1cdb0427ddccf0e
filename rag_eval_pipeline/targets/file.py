"""Replies that were made elsewhere: a TREC run, JSON Lines, or a table of results."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from rag_eval_pipeline.errors import ConfigError, InputError, some_of
from rag_eval_pipeline.inputs.cases import CasesOptions
from rag_eval_pipeline.inputs.checks import bare_question
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.downloads import only_file
from rag_eval_pipeline.inputs.names import LABELS, field_of
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.results import (
    RecordedReply,
    ResultsFile,
    read_results,
    results_format,
)
from rag_eval_pipeline.inputs.sources import Encoding, local_path
from rag_eval_pipeline.inputs.trec_run import read_trec_run
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.records import Document, Outcome, Reply, Request
from rag_eval_pipeline.targets.base import Deliver, Preparation, Target

_COMMIT = "{commit}"


class FileOptions(Options):
    path: str
    """The file. `{commit}` stands for the full SHA."""
    missing: Literal["error", "empty"] = "error"
    """What a case without a reply counts as. In a TREC run it has no results."""
    columns: dict[str, str | None] = {}
    """The columns or paths for `id`, `question`, `answer`, `sources`, `contexts` and so on."""
    format: str | None = None
    """The format, as an extension such as `csv`, or `trec`, where the file does not tell."""
    sheet: str | None = None
    """The sheet of a workbook, where several could be meant."""
    encoding: Encoding | None = None
    """The file's encoding, such as `cp1251`, where it is detected wrongly."""


class FileTarget(Target[FileOptions]):
    options_type = FileOptions
    recorded = True

    def settings(self) -> dict[str, Any]:
        # Stored attempts have `missing` in their fingerprint even at its default, and no other.
        return {"path": self.options.path, "missing": self.options.missing} | (
            self.options.model_dump(mode="json", exclude_defaults=True)
        )

    def check(self) -> None:
        if not self._results.found:
            raise InputError(f"{self._path} holds no replies.", "Check the step that writes it.")

    def prepare(self, documents: Iterable[Document] | None) -> Preparation:
        return Preparation(
            counts={"replies": len(self._results.found)},
            from_work_tree=_COMMIT not in self.options.path and self._committed is None,
            warnings=self._problems.warnings,
        )

    def ask(self, requests: Sequence[Request], deliver: Deliver) -> None:
        matched = _matched(requests, self._results.found)
        if not matched:
            raise InputError(
                f"No reply in {self._path} belongs to a case: the file has "
                f"{some_of(result.id or result.question for result in self._results.found)}, "
                f"and the cases are {some_of(request.case_id for request in requests)}.",
                "Give each reply the id of its case, or its question.",
            )
        absent: Reply | str = Reply(sources=())
        if self.options.missing == "error" and self._format != "trec":
            absent = (
                f"{self._path.name} has no reply to this case; add one, or set "
                "'missing: empty' on the target to score it as an empty reply"
            )
        for request in requests:
            found = matched.get(request.case_id, absent)
            if isinstance(found, str):
                deliver(Outcome(request, error=found))
            else:
                deliver(Outcome(request, found, latency_ms=found.metadata.get("latency_ms")))

    @cached_property
    def _path(self) -> Path:
        commit = self.context.commit
        named = self.options.path.replace(_COMMIT, commit.sha or commit.key)
        return self.context.folder / Path(named).expanduser()

    @cached_property
    def _committed(self) -> Path | None:
        """A tracked file is read as the commit has it."""
        commit, repository = self.context.commit, self.context.repository
        if repository is None or commit.sha is None or commit.dirty:
            return None
        return repository.export(commit.sha, self._path, self.context.scratch)

    @cached_property
    def _problems(self) -> Problems:
        return Problems(self._path.name, encoding=self.options.encoding)

    @cached_property
    def _file(self) -> Path:
        path = self._committed or self._path
        if not path.is_file():
            raise InputError(
                f"There is no file of replies at {path}.",
                "Write it before the run, or correct the target's 'path'.",
            )
        return only_file(path)

    @cached_property
    def _format(self) -> str:
        return results_format(self._file, self.options.format, self._problems)

    @cached_property
    def _results(self) -> ResultsFile:
        options = self.options
        if self._format != "trec":
            return read_results(
                self._file, self._format, self._problems, options.columns, options.sheet
            )
        run = read_trec_run(self._file, self._problems)
        return ResultsFile(
            [RecordedReply(query, "", (), reply) for query, reply in run.items()], {}
        )


def without_replies(cases: CasesOptions, target: Options | None, folder: Path) -> CasesOptions:
    """Where one file holds both the cases and the replies, read no column as both.

    Otherwise `answer` would be compared with itself, and any system would be perfect.
    """
    path = local_path(cases, folder)
    if not isinstance(target, FileOptions) or path is None or not path.is_file():
        return cases
    if path.resolve() != (folder / Path(target.path).expanduser()).resolve():
        return cases
    problems = Problems(path.name, encoding=target.encoding or cases.encoding)
    file = only_file(path)
    kind = results_format(file, target.format, problems)
    if kind == "trec" or cases.sheet != target.sheet:
        return cases
    read = read_results(file, kind, problems, target.columns, target.sheet).columns
    replies = [read[field] for field in ("answer", "sources", "contexts") if field in read]
    keys = set(map(name_key, replies))
    for left, right in cases.columns.items():
        # Either `field: column`, in any spelling of the field, or `column: field`.
        column, field = (left, right) if right in LABELS else (right or "", field_of(left))
        if name_key(column) in keys and field in LABELS:
            raise ConfigError(
                f"In {path.name}, '{column}' is both the label `{field}` and the reply.",
                "Map another column, in the `columns` of the cases or of the target.",
            )
    named = {name for pair in cases.columns.items() for name in pair}
    left_out = dict.fromkeys(column for column in replies if column not in named)
    return cases.model_copy(update={"columns": cases.columns | left_out})


def _content(result: RecordedReply) -> Reply | str:
    """Two replies are the same even where they took different times."""
    return result.reply if isinstance(result.reply, str) else replace(result.reply, metadata={})


def _matched(
    requests: Sequence[Request], results: Sequence[RecordedReply]
) -> Mapping[str, Reply | str]:
    """Case id to its reply, found by id and otherwise by question; or to what went wrong."""
    by_id = {result.id: result for result in results}
    by_question: dict[str, list[RecordedReply]] = {}
    for result in results:
        if result.question:
            by_question.setdefault(bare_question(result.question), []).append(result)
    asked = {
        request.case_id: bare_question(request.question) for request in requests if by_question
    }
    questions = set(asked.values()) - {""}
    matched: dict[str, Reply | str] = {}
    for request in requests:
        question, same_id = asked.get(request.case_id, ""), by_id.get(request.case_id)
        said = bare_question(same_id.question) if same_id and by_question else ""
        # Row numbers shift. An id that stands beside another case's question is not to be trusted.
        is_shifted = (
            question and said != question and (said in questions or question in by_question)
        )
        if same_id and not (said and is_shifted):
            matched[request.case_id] = same_id.reply
            continue
        # A row with the id of another case that asks the same is that case's.
        alike = [
            one for one in by_question.get(question, ()) if asked.get(one.id or "") != question
        ]
        before = [bare_question(turn.question) for turn in request.history]
        alike = [
            one for one in alike if [bare_question(turn.question) for turn in one.history] == before
        ] or [one for one in alike if not one.history]
        if any(_content(one) != _content(alike[0]) for one in alike):
            matched[request.case_id] = (
                f"the file has {len(alike)} different replies to this question; keep one, or "
                "give each the id of its case"
            )
        elif alike:
            matched[request.case_id] = alike[0].reply
    return matched
