"""The `cases` step: read the golden set, pick from it, and check it against the corpus."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from rag_eval_pipeline.errors import ConfigError, InputError, some_of
from rag_eval_pipeline.git import Repository
from rag_eval_pipeline.inputs.cases import read_cases
from rag_eval_pipeline.inputs.golden.build import GoldenSet
from rag_eval_pipeline.inputs.id_map import Translate, build_id_map
from rag_eval_pipeline.inputs.label_file import read_labels
from rag_eval_pipeline.inputs.labels import ResolvedLabels, renamed_pages, resolve_labels
from rag_eval_pipeline.inputs.passages import find_passages
from rag_eval_pipeline.metrics.ranking import is_labelled_by_text
from rag_eval_pipeline.records import Case, Document
from rag_eval_pipeline.stages.results import CasesResult, CorpusResult
from rag_eval_pipeline.stages.suite.checks import (
    skipped_assertions,
    with_checks,
    with_gradable_rubrics,
)
from rag_eval_pipeline.stages.suite.corpus import git_renames
from rag_eval_pipeline.stages.suite.models import SuiteModels
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.stages.suite.reviewed import (
    label_path,
    under_todays_ids,
    with_reviewed_labels,
)
from rag_eval_pipeline.stages.workspace import Archive, Workspace
from rag_eval_pipeline.targets.file import without_replies
from rag_eval_pipeline.verdict.statistics import grouping_warnings

# Public sets miss a few documents; past this share, labels and corpus do not belong together.
_MOST_MISSING = 0.1
_ALWAYS_FEW = 2


def load_cases(workspace: Workspace, plan: SuitePlan, corpus: CorpusResult | None) -> CasesResult:
    """Raises for a golden set that cannot be used, and for a gate that it makes pointless."""
    # Metrics that a suite names may read the metadata, or need no label.
    golden = _read(workspace, plan, corpus).settled(needs_labels=plan.config.metrics is None)
    archive, repository = workspace.open_archive(), workspace.repository
    models = SuiteModels(workspace, plan.config, plan.entry)
    on_assertions = skipped_assertions(models, plan, golden)
    content = corpus.content if corpus else None
    cases, warnings = _resolved(archive, repository, plan, _picked(golden.cases, plan), content)
    path = label_path(workspace.config, plan)
    labels = under_todays_ids(archive, repository, plan, content, read_labels(path))
    cases, remarks = (
        with_reviewed_labels(cases, labels, archive.documents(content)) if labels else (cases, [])
    )
    warnings += [f"{path.name}: {remark}" for remark in remarks]
    cases, on_checks = with_checks(archive, plan, cases, content)
    cases, on_rubrics = with_gradable_rubrics(models, plan, cases)
    warnings += [*on_assertions, *on_checks, *on_rubrics, *grouping_warnings(cases)]
    for gate in plan.gates:
        for rule in gate.rules:
            warnings += rule.check(gate, cases, plan.config.min_grade, plan.repeats)
    if (limit := workspace.options.limit) is not None:
        warnings.append(
            f"Only {len(cases[:limit]):,} of {len(cases):,} cases were tried (--limit), so this "
            "run never serves as a baseline."
        )
        cases = cases[:limit]
    return CasesResult(
        content=archive.put_cases(cases),
        count=len(cases),
        columns=dict(golden.columns),
        limited=limit is not None,
        corpus=content,
        warnings=[*golden.warnings, *warnings],
    )


def _resolved(
    archive: Archive,
    repository: Repository | None,
    plan: SuitePlan,
    cases: list[Case],
    corpus: str | None,
) -> tuple[list[Case], list[str]]:
    """The cases with their labels in the corpus's ids, and warnings."""
    documents, warnings = archive.documents(corpus), []
    if plan.config.labels == "documents":
        cases = [replace(case, relevant_chunks={}) if case.relevant else case for case in cases]
    known = archive.document_ids(corpus) if corpus else set()
    if plan.config.id_map:
        rules = build_id_map(plan.config.id_map, "labels", plan.folder)
        cases = _relabelled(cases, lambda id_: id_ if id_ in known else rules(id_))
    if corpus:
        resolved = resolve_labels(cases, documents)
        if resolved.missing:
            moved = git_renames(repository, plan, None, known)
            if stale := [id_ for ids in resolved.missing.values() for id_ in ids if id_ in moved]:
                resolved = resolve_labels(
                    _relabelled(cases, lambda id_: moved.get(id_, id_)), documents
                )
                warnings.append(
                    f"Labels follow git renames, such as '{stale[0]}' to '{moved[stale[0]]}'. "
                    "Update the golden set."
                )
        cases = _with_passage_holders(cases, resolved.cases, documents)
        warnings += [*resolved.warnings, *_missing_documents(resolved, documents)]
    unworded = [case.id for case in cases if not case.question.strip()]
    if unworded and not plan.recorded:
        raise InputError(
            f"There is no question to ask for {some_of(unworded)}.",
            "TREC judgments need their topics: cases: {source: qrels.txt, topics: topics.txt}.",
        )
    return cases, warnings


def _with_passage_holders(
    given: Sequence[Case], resolved: Sequence[Case], documents: Iterable[Document]
) -> list[Case]:
    by_text = {case.id: case.relevant_passages for case in given if is_labelled_by_text(case)}
    passages = {passage for listed in by_text.values() for passage in listed}
    holders = find_passages(passages, documents) if passages else {}
    return [
        replace(
            case, passage_holders={passage: tuple(holders[passage]) for passage in by_text[case.id]}
        )
        if case.id in by_text
        else case
        for case in resolved
    ]


def _relabelled(cases: Sequence[Case], translate: Translate) -> list[Case]:
    """Where two labels become one, the higher grade stands."""
    relabelled = []
    for case in cases:
        relevant: dict[str, int] = {}
        for id_, grade in zip(map(translate, case.relevant), case.relevant.values(), strict=True):
            relevant[id_] = max(grade, relevant.get(id_, grade))
        pages = renamed_pages(case, lambda id_: [translate(id_)])
        relabelled.append(replace(case, relevant=relevant, relevant_pages=pages))
    return relabelled


def _read(workspace: Workspace, plan: SuitePlan, corpus: CorpusResult | None) -> GoldenSet:
    if plan.cases is not None:
        target = plan.target.options if plan.target else None
        return read_cases(
            without_replies(plan.cases, target, plan.folder),
            plan.folder,
            force_download=workspace.options.force_download,
            progress=workspace.progress,
        )
    own = corpus.own_cases if corpus else None
    if own is None:
        raise ConfigError(
            f"The suite '{plan.name}' has no cases, and its corpus brings none.",
            "Add 'cases' with the path of a golden set.",
        )
    return GoldenSet(
        workspace.open_archive().cases(own.content), own.columns, warnings=own.warnings
    )


def _picked(cases: Sequence[Case], plan: SuitePlan) -> list[Case]:
    if plan.config.case_ids is None:
        return list(cases)
    by_id = {case.id: case for case in cases}
    if unknown := [id_ for id_ in plan.config.case_ids if id_ not in by_id]:
        raise ConfigError(
            f"suites.{plan.entry}.case_ids names no case with {some_of(unknown)}.",
            f"The cases have ids such as {some_of(by_id)}.",
        )
    return [by_id[id_] for id_ in dict.fromkeys(plan.config.case_ids)]


def _missing_documents(resolved: ResolvedLabels, documents: Iterable[Document]) -> list[str]:
    missing = list(dict.fromkeys(id_ for ids in resolved.missing.values() for id_ in ids))
    if not missing:
        return []
    labelled = {id_ for case in resolved.cases for id_, grade in case.relevant.items() if grade > 0}
    found = (
        f"{len(missing):,} of the {len(labelled):,} labelled documents are missing from the "
        f"corpus: {some_of(missing)}."
    )
    few = max(_MOST_MISSING * len(labelled), min(_ALWAYS_FEW, (len(labelled) - 1) / 2))
    if len(missing) > few:
        raise InputError(
            f"{found} The corpus has ids such as '{next(iter(documents)).id}'.",
            "Check that the labels belong to this corpus; if they differ only in form, set "
            "'id_map'.",
        )
    return [f"{found} They still count as relevant, so no system can find them all."]
