"""The `corpus` step, and the corpus as a commit has it."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.git import Commit, Repository
from rag_eval_pipeline.inputs.corpus import Corpus, CorpusOptions, open_corpus
from rag_eval_pipeline.inputs.sources import local_path
from rag_eval_pipeline.progress import Progress
from rag_eval_pipeline.records import Document, digest
from rag_eval_pipeline.stages.results import CasesResult, CorpusResult
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.stages.workspace import Archive, Workspace
from rag_eval_pipeline.store.parts import Series


def read_corpus(workspace: Workspace, plan: SuitePlan, options: CorpusOptions) -> CorpusResult:
    """The work tree's corpus, and the cases that it brings where the suite names none."""
    # A store that cannot be reached should be found before a long download.
    archive = workspace.open_archive()
    corpus = open_corpus(
        options,
        workspace.config.folder,
        force_download=workspace.options.force_download,
        progress=workspace.progress,
    )
    result = _store(archive, workspace.progress, plan.name, corpus)
    if plan.cases is None and (golden := corpus.cases()):
        result.own_cases = CasesResult(
            content=archive.put_cases(golden.cases),
            count=len(golden.cases),
            columns=golden.columns,
            warnings=golden.warnings,
        )
    return result


def _store(archive: Archive, progress: Progress, suite: str, corpus: Corpus) -> CorpusResult:
    count = 0

    def counted() -> Iterator[Document]:
        nonlocal count
        with progress.task("Reading the corpus") as advance:
            for document in corpus.documents():
                count += 1
                advance(1)
                yield document

    content = archive.put(counted(), Series.of_corpora(suite))
    return CorpusResult(content=content, documents=count, warnings=list(corpus.warnings))


def corpus_at(
    workspace: Workspace, suite: str, options: CorpusOptions, today: str, commit: Commit
) -> tuple[str, Path | None]:
    """The hash of the commit's corpus. If the commit lacks a local one: today's, and its path."""
    path, repository = local_path(options, workspace.config.folder), workspace.repository
    if path is None or repository is None or commit.sha is None or commit.dirty:
        return today, None
    if repository.matches_work_tree(commit.sha, path):
        return today, None
    exported = repository.export(commit.sha, path, workspace.new_scratch())
    if exported is None:
        return today, path
    try:
        moved = options.model_copy(update={"source": str(exported), "checksum": None})
        corpus = open_corpus(moved, workspace.config.folder)
        return _store(workspace.open_archive(), workspace.progress, suite, corpus).content, None
    except InputError as error:
        raise InputError(
            f"The corpus cannot be read as commit {commit.sha[:10]} has it. "
            + error.cause.replace(str(exported), str(path)),
            "A tracked corpus is read from the commit: commit its files, or track none of them.",
        ) from error


# Documents keep their identity when they are renamed.


def git_renames(
    repository: Repository | None, plan: SuitePlan, since: str | None, known: Collection[str]
) -> dict[str, str]:
    """Old id to today's, where ids are paths: within the corpus's folder, or else the repository.

    `known` are today's ids. A name that is still in use is never taken for another's old name.
    """
    if repository is None or repository.resolve(since or "HEAD") is None:
        return {}
    folder = local_path(plan.corpus, plan.folder) if plan.corpus else repository.root
    within = repository.relative(folder) if folder and folder.is_dir() else None
    if within is None:
        return {}
    prefix = "" if within == "." else f"{within}/"
    moves = repository.renames(since, within).items()
    ids = ((old.removeprefix(prefix), new.removeprefix(prefix)) for old, new in moves)
    return {old: new for old, new in ids if old not in known and new in known}


def content_renames(then: Iterable[Document], today: Iterable[Document]) -> dict[str, str]:
    """Old id to today's, where exactly one document left and one came with the same text."""
    before, after = (
        {document.id: digest(document.text) for document in side if document.text.strip()}
        for side in (then, today)
    )
    by_text: dict[str, tuple[list[str], list[str]]] = {}
    for id_ in before.keys() - after.keys():
        by_text.setdefault(before[id_], ([], []))[0].append(id_)
    for id_ in after.keys() - before.keys():
        by_text.setdefault(after[id_], ([], []))[1].append(id_)
    return {left[0]: came[0] for left, came in by_text.values() if len(left) == len(came) == 1}
