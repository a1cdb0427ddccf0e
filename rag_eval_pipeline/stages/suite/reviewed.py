"""Finds a suite's label file, and adds its labels to the cases."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from rag_eval_pipeline.config import Config, bundled_config_path
from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.git import Repository
from rag_eval_pipeline.inputs import label_file
from rag_eval_pipeline.inputs.label_file import Label, strongest, text_digest
from rag_eval_pipeline.inputs.sources import local_path
from rag_eval_pipeline.metrics.ranking import is_labelled_by_text
from rag_eval_pipeline.records import Case, Document
from rag_eval_pipeline.stages.suite.corpus import git_renames
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.stages.workspace import Archive


def label_path(config: Config, plan: SuitePlan) -> Path:
    """Beside the golden set's file or folder; for any other source, beside the configuration."""
    if named := plan.config.label_file:
        return config.folder / Path(named).expanduser()
    source = local_path(plan.cases, config.folder) if plan.cases else None
    if source is None or not source.exists() or config.path == bundled_config_path():
        return config.home / f"{plan.entry}{label_file.SUFFIX}"
    # Without any extension, so that saving golden.csv as golden.xlsx keeps its labels.
    name = source.resolve().name if source.is_dir() else source.stem
    return (source.resolve() if source.is_dir() else source).with_name(name + label_file.SUFFIX)


def document_digest(document: Document) -> str:
    return text_digest(f"{document.title}\n{document.text}")


def references_digest(case: Case) -> str:
    """Of the references that people gave. Those that the pipeline wrote change too easily."""
    return text_digest(*case.answers) if case.answers and case.answer_origin == "given" else ""


def under_todays_ids(
    archive: Archive,
    repository: Repository | None,
    plan: SuitePlan,
    corpus: str | None,
    labels: Sequence[Label],
) -> list[Label]:
    """The labels, with the documents that git has renamed under their new ids."""
    named = {label.document for label in labels if label.document}
    if not named or not corpus or named <= (known := archive.document_ids(corpus)):
        return list(labels)
    moved = git_renames(repository, plan, None, known)
    return [
        replace(label, document=moved[label.document]) if label.document in moved else label
        for label in labels
    ]


def with_reviewed_labels(
    cases: Sequence[Case], labels: Sequence[Label], corpus: Iterable[Document]
) -> tuple[list[Case], list[str]]:
    """The cases, whose ids are already the corpus's, with the labels applied; and warnings."""
    named = {label.document for label in labels if label.document}
    documents = corpus if named else ()
    applying = _Applying(
        {document.id: document_digest(document) for document in documents if document.id in named}
    )
    by_wording = defaultdict(list)
    for label in labels:
        by_wording[label.asked].append(label)
    wordings = {case.id: label_file.wording_of(case) for case in cases}
    reviewed = [applying.to(case, by_wording.get(wordings[case.id], ())) for case in cases]
    asked = set(wordings.values())
    # A case that has labels on its new wording has been looked at again.
    reworded = {
        label.case: None
        for label in labels
        if label.asked not in asked
        and label.case in wordings
        and wordings[label.case] not in by_wording
    }
    return reviewed, list(applying.warnings(reworded))


@dataclass
class _Applying:
    """Applies labels case by case, and keeps the id of the case for each that needs a remark."""

    # Document id to the digest of its text today.
    texts: Mapping[str, str]
    edited: list[str] = field(default_factory=list)
    other_references: list[str] = field(default_factory=list)
    overruling: list[str] = field(default_factory=list)
    from_models: list[str] = field(default_factory=list)

    def to(self, case: Case, labels: Sequence[Label]) -> Case:
        if questions := [label for label in labels if label.kind == "question"]:
            case = self._question(case, strongest(questions))
        if not is_labelled_by_text(case):
            for versions in _by_place(label for label in labels if label.kind == "result"):
                case = self._result(case, versions)
        # A model's word on an answer is no better than the judge's.
        answers = (label for label in labels if label.kind == "answer" and label.by_person)
        for versions in _by_place(answers):
            case = self._answer(case, versions)
        return case

    def _question(self, case: Case, label: Label) -> Case:
        if label.grade == label_file.USELESS:
            return case
        answers = (label.answer,) if label.grade == label_file.ANSWERED and label.answer else ()
        given = bool(case.answers) or case.answerable is False
        if not self._counts(case, label, given, answers != case.answers):
            return case
        answerable = (case.answerable or None) if answers else False
        origin = "given" if label.by_person else "model-generated"
        return replace(case, answers=answers, answerable=answerable, answer_origin=origin)

    def _result(self, case: Case, versions: Sequence[Label]) -> Case:
        document, chunk = versions[0].document or "", versions[0].chunk
        if chunk and not case.relevant_chunks:
            return case
        # Only replies hold a chunk's text, so only `rag-eval review` sees that it has changed.
        today = None if chunk else self.texts.get(document)
        label = strongest(versions, today)
        name, id_ = ("relevant_chunks", chunk) if chunk else ("relevant", document)
        grades = getattr(case, name)
        if not self._counts(case, label, id_ in grades, grades.get(id_) != label.grade):
            return case
        # Leaving it out could hide that an edit has made a relevant document hard to find.
        if today and label.text != today:
            self.edited.append(case.id)
        return replace(case, **{name: {**grades, id_: label.grade}})

    def _answer(self, case: Case, versions: Sequence[Label]) -> Case:
        current = [label for label in versions if label.references == references_digest(case)]
        if not current:
            self.other_references.append(case.id)
            return case
        label = strongest(current)
        verdicts = {**case.reviewed_answers, label.text: label.grade == label_file.RIGHT}
        return replace(case, reviewed_answers=verdicts)

    def _counts(self, case: Case, label: Label, given: bool, differs: bool) -> bool:
        """A person's label outranks the golden set's, and a model's only fills a gap."""
        if label.by_person and given and differs:
            self.overruling.append(case.id)
        elif not label.by_person and not given:
            self.from_models.append(case.id)
        return label.by_person or not given

    def warnings(self, reworded: Collection[str]) -> Iterator[str]:
        again = "rag-eval review shows them again"
        if reworded:
            yield f"the labels of {some_of(reworded)} do not count: the question changed. {again}."
        remarks = (
            (self.edited, f"on a document that has been edited since. They count, and {again}"),
            (
                self.other_references,
                f"on an answer with a new reference. The judge decides; {again}",
            ),
            (self.overruling, "in place of a different one in the golden set"),
            (self.from_models, "from a model, which no person has checked"),
        )
        for ids, remark in remarks:
            if ids:
                yield f"{counted(len(ids), 'label')} (in {some_of(dict.fromkeys(ids))}) {remark}."


def _by_place(labels: Iterable[Label]) -> Iterable[list[Label]]:
    groups = defaultdict(list)
    for label in labels:
        groups[label.place].append(label)
    return groups.values()
