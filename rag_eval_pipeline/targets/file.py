"""Replies that were made elsewhere: a TREC run, JSON Lines, or a table of results."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from rag_eval_pipeline.errors import ConfigError, InputError, some_of
from rag_eval_pipeline.inputs.cases import CasesOptions
from rag_eval_pipeline.inputs.checks import bare_question
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.downloads import only_file
from rag_eval_pipeline.inputs.names import field_of
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.results import RecordedReply, read_results, results_format
from rag_eval_pipeline.inputs.sources import Encoding, local_path
from rag_eval_pipeline.inputs.trec_run import read_trec_run
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.records import LABELS, Document, Outcome, Reply, Request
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


class _ReplyFile(NamedTuple):
    results: Sequence[RecordedReply]
    format: str
    is_committed: bool
    warnings: Sequence[str]


class FileTarget(Target[FileOptions]):
    options_type = FileOptions
    recorded = True

    _file: _ReplyFile | None = None

    def settings(self) -> dict[str, Any]:
        # Stored attempts have `missing` in their fingerprint even at its default, and no other.
        return {"path": self.options.path, "missing": self.options.missing} | (
            self.options.model_dump(mode="json", exclude_defaults=True)
        )

    def check(self) -> None:
        if not self._read().results:
            raise InputError(f"{self._path} holds no replies.", "Check the step that writes it.")

    def prepare(self, documents: Iterable[Document] | None) -> Preparation:
        file = self._read()
        return Preparation(
            counts={"replies": len(file.results)},
            from_work_tree=_COMMIT not in self.options.path and not file.is_committed,
            warnings=file.warnings,
        )

    def ask(self, requests: Sequence[Request], deliver: Deliver) -> None:
        file = self._read()
        matched = _matched(requests, file.results)
        if not matched:
            raise InputError(
                f"No reply in {self._path} belongs to a case: the file has "
                f"{some_of(result.id or result.question for result in file.results)}, "
                f"and the cases are {some_of(request.case_id for request in requests)}.",
                "Give each reply the id of its case, or its question.",
            )
        absent: Reply | str = Reply(sources=())
        if self.options.missing == "error" and file.format != "trec":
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

    @property
    def _path(self) -> Path:
        commit = self.context.commit
        named = self.options.path.replace(_COMMIT, commit.sha or commit.key)
        return self.context.folder / Path(named).expanduser()

    def _read(self) -> _ReplyFile:
        """The file, which is read once. A tracked one is read as the commit has it."""
        if self._file is not None:
            return self._file
        options, commit, repository = self.options, self.context.commit, self.context.repository
        committed = None
        if repository and commit.sha and not commit.dirty:
            committed = repository.export(commit.sha, self._path, self.context.scratch)
        if not (path := committed or self._path).is_file():
            raise InputError(
                f"There is no file of replies at {path}.",
                "Write it before the run, or correct the target's 'path'.",
            )
        path, problems = only_file(path), Problems(self._path.name, encoding=options.encoding)
        kind = results_format(path, options.format, problems)
        if kind == "trec":
            run = read_trec_run(path, problems)
            results = [RecordedReply(query, "", (), reply) for query, reply in run.items()]
        else:
            results = read_results(path, kind, problems, options.columns, options.sheet).found
        self._file = _ReplyFile(results, kind, committed is not None, problems.warnings)
        return self._file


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
            result
            for result in by_question.get(question, ())
            if asked.get(result.id or "") != question
        ]
        before = [bare_question(turn.question) for turn in request.history]
        alike = [
            result
            for result in alike
            if [bare_question(turn.question) for turn in result.history] == before
        ] or [result for result in alike if not result.history]
        if any(_content(result) != _content(alike[0]) for result in alike):
            matched[request.case_id] = (
                f"the file has {len(alike)} different replies to this question; keep one, or "
                "give each the id of its case"
            )
        elif alike:
            matched[request.case_id] = alike[0].reply
    return matched
