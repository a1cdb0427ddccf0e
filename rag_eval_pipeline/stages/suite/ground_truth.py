"""The `ground_truth` step: reference answers as given, written by a model, or extracted."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from rag_eval_pipeline.errors import ModelError
from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Completion, read_prose
from rag_eval_pipeline.llm.model import LanguageModel, answering_request
from rag_eval_pipeline.llm.providers.ollama import Ollama
from rag_eval_pipeline.metrics.scoring import UNWRITTEN
from rag_eval_pipeline.models.sentences import sentence_spans
from rag_eval_pipeline.models.terms import terms
from rag_eval_pipeline.records import Case, Document, digest
from rag_eval_pipeline.stages.results import GroundTruthResult
from rag_eval_pipeline.stages.suite.models import SuiteModels
from rag_eval_pipeline.stages.suite.suite import Suite
from rag_eval_pipeline.stages.workspace import Archive
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import FORMAT, read_document, write_document

_TASK = "ground_truth"
Sources = Sequence[tuple[Case, Sequence[Document]]]


class _Written(msgspec.Struct, frozen=True):
    reply: Completion
    model: dict[str, Any]
    # The key of its recording.
    request: str


class _AnswerFile(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    # By a hash of the question and its documents' text. Other branches' answers stay.
    answers: dict[str, _Written] = {}


@dataclass
class WrittenReferences:
    # By case id, with the ids of the documents that it was written from.
    written: dict[str, tuple[_Written, list[str]]] = field(default_factory=dict)
    failed: dict[str, CallFailed] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def apply(self, case: Case) -> Case:
        if failure := self.failed.get(case.id):
            why = f"Its reference answer could not be written: {failure}"
            return replace(case, metadata=case.metadata | {UNWRITTEN: why})
        if case.id not in self.written:
            return case
        text = self.written[case.id][0].reply.text
        return replace(case, answers=(text,), answer_origin="model-generated")

    def provenance(self, case: Case) -> dict[str, object]:
        if case.id not in self.written:
            return {}
        answer, ids = self.written[case.id]
        return {**answer.model, "source_document_ids": ids}


@dataclass
class ReferenceWriter:
    store: Store
    models: SuiteModels
    # The suite's key under `suites`. Its variants share their answers.
    entry: str
    # Set by `generate`, which defaults to Ollama and replaces another model's answers.
    generating: bool = False

    def write(self, sources: Sources) -> WrittenReferences:
        """A failure stops `generate`, once the other answers are kept. A run makes it an error."""
        references = WrittenReferences()
        if not sources:
            return references
        stored, model = self._read(), self._open_model()
        if model and self.generating and not self.models.is_named and _is_absent(model, sources):
            model = None
        failures = self._write(model, sources, stored) if model else {}
        for case, documents in sources:
            if (subject := _subject(case, documents)) in failures:
                references.failed[case.id] = failures[subject]
            elif answer := stored.answers.get(subject):
                references.written[case.id] = answer, [document.id for document in documents]
        if references.failed:
            id_, first = next(iter(references.failed.items()))
            error = ModelError(
                f"{len(references.failed):,} of {len(sources):,} reference answers could not be "
                f"written. '{id_}': {first.cause}",
                first.remedy,
            )
            if self.generating:
                raise error
            references.warnings.append(str(error))
        missing = len(sources) - len(references.written) - len(references.failed)
        if missing and self.generating:
            references.warnings.append(
                f"No provider is named and no Ollama server answers, so {missing:,} reference "
                "answers are only sentences extracted from the documents. To have a model write "
                "them, start Ollama or pass --provider."
            )
        elif missing and stored.answers:
            references.warnings.append(
                f"{missing:,} cases have no model-generated answer for their present question and "
                "documents. Run `rag-eval generate` to write them."
            )
        references.warnings += _remarks([answer for answer, _ in references.written.values()])
        return references

    def count_calls(self, sources: Sources) -> int:
        if (model := self._open_model()) is None:
            return 0
        stored = self._read()
        due = self._due(model, sources, stored)
        kept = stored.answers if model.options.mode == "reuse" else {}
        return sum(
            subject not in kept and model.would_call(request) for subject, request in due.items()
        )

    def _due(
        self, model: LanguageModel, sources: Sources, stored: _AnswerFile
    ) -> dict[str, ChatRequest]:
        """A run leaves another model's answers alone, so that a new judge moves no label."""
        due = {}
        for case, documents in sources:
            subject, request = _subject(case, documents), _request(model, case, documents)
            earlier = stored.answers.get(subject)
            if earlier is None or self.generating or earlier.request == model.key(request):
                due[subject] = request
        return due

    def _write(
        self, model: LanguageModel, sources: Sources, stored: _AnswerFile
    ) -> dict[str, CallFailed]:
        """Adds to the file. Returns the failures, by subject."""
        due = self._due(model, sources, stored)
        for subject, request in due.items():
            if (earlier := stored.answers.get(subject)) and earlier.request == model.key(request):
                model.adopt(request, earlier.reply)
        asked = [(request, read_prose) for request in due.values()]
        results = model.ask_all(asked, "Writing reference answers")
        failures, written = {}, {}
        for (subject, request), result in zip(due.items(), results, strict=True):
            if isinstance(result, CallFailed):
                failures[subject] = result
            else:
                written[subject] = _Written(result, model.identity(_TASK), model.key(request))
        if not all(stored.answers.get(subject) == answer for subject, answer in written.items()):
            # Read again, for what another run has added in the meantime.
            stored.answers = self._read().answers | written
            write_document(self.store, self._key, stored)
        return failures

    def _open_model(self) -> LanguageModel | None:
        return self.models.open_llm_or_ollama() if self.generating else self.models.open_llm()

    @property
    def _key(self) -> str:
        return f"references/{self.entry}.json"

    def _read(self) -> _AnswerFile:
        return read_document(self.store, self._key, _AnswerFile) or _AnswerFile()


def _is_absent(model: LanguageModel, sources: Sources) -> bool:
    """Whether Ollama would have to be called, and is not there. One that was named must be."""
    provider = model.provider
    if provider.options.model_fields_set & {"base_url", "model"}:
        return False
    needed = any(model.would_call(_request(model, *source)) for source in sources)
    return needed and isinstance(provider, Ollama) and not provider.is_running()


def _remarks(answers: Sequence[_Written]) -> list[str]:
    by_model = Counter(f"{answer.model['provider']}/{answer.model['model']}" for answer in answers)
    remarks = [
        f"{count:,} reference answers are model-generated, by {name}, and may be wrong."
        for name, count in by_model.items()
    ]
    if cut := sum(answer.reply.finish == "length" for answer in answers):
        remarks.append(
            f"{cut:,} reference answers were cut off. Raise the model's 'max_tokens', and run "
            "`rag-eval generate`."
        )
    return remarks


def _texts(documents: Sequence[Document]) -> list[str]:
    return [
        f"{document.title}\n{document.text}".replace("\r\n", "\n").strip() for document in documents
    ]


def _subject(case: Case, documents: Sequence[Document]) -> str:
    return digest([case.question, case.history, sorted(_texts(documents))])[:32]


def _request(model: LanguageModel, case: Case, documents: Sequence[Document]) -> ChatRequest:
    return answering_request(model, _TASK, case.question, case.history, _texts(documents))


_SOURCE_DOCUMENTS = 5
_SENTENCES = 2


def build_ground_truth(
    archive: Archive, suite: Suite, writer: ReferenceWriter
) -> GroundTruthResult:
    min_grade, store = suite.plan.config.min_grade, archive.store
    references = writer.write(source_documents(archive, suite))
    written = [references.apply(case) for case in suite.cases]
    answered = extract_answers(written, archive.documents(suite.corpus), min_grade)
    key = f"exports/{suite.plan.name}/ground_truth.json"
    rows = [
        _exported(case, min_grade) | references.provenance(case)
        for case in answered
        if case.answers
    ]
    write_document(store, key, rows)
    return GroundTruthResult(
        content=archive.put_cases(answered),
        cases=suite.content,
        corpus=suite.corpus,
        origins=Counter(case.answer_origin if case.answers else "none" for case in answered),
        export=store.location(key),
        warnings=references.warnings,
    )


def answer_labels(archive: Archive, suite: Suite, truth: GroundTruthResult) -> str:
    """The hash of the cases that answers are scored by.

    Extracted sentences are a weak reference. Unless metrics are named, they dilute no real ones.
    """
    given = truth.origins.keys() - {"extracted", "none"}
    if suite.plan.config.metrics is not None or not given or "extracted" not in truth.origins:
        return truth.content
    return archive.put_cases(
        [
            replace(case, answers=()) if case.answer_origin == "extracted" else case
            for case in archive.cases(truth.content)
        ]
    )


def source_documents(archive: Archive, suite: Suite) -> list[tuple[Case, list[Document]]]:
    """The cases that lack an answer, each with the documents that it can be written from."""
    sources = [(case, answer_sources(case, suite.plan.config.min_grade)) for case in suite.cases]
    needed = {id_ for _, ids in sources for id_ in ids}
    documents = archive.documents(suite.corpus) if needed else ()
    found = {
        document.id: document
        for document in documents
        if document.id in needed and document.text.strip()
    }
    held = ((case, [found[id_] for id_ in ids if id_ in found]) for case, ids in sources)
    return [(case, own) for case, own in held if own and case.question.strip()]


def relevant_ids(case: Case, min_grade: int) -> list[str]:
    """Highest grade first, and in the order given within a grade."""
    relevant = (id_ for id_, grade in case.relevant.items() if grade >= min_grade)
    return sorted(relevant, key=case.relevant.__getitem__, reverse=True)


def answer_sources(case: Case, min_grade: int) -> list[str]:
    """The documents that an answer is drawn from: none for a case that needs none."""
    if case.answers or case.answerable is False or UNWRITTEN in case.metadata:
        return []
    ids = relevant_ids(case, min_grade)
    return [id_ for id_ in ids if case.relevant[id_] == case.relevant[ids[0]]][:_SOURCE_DOCUMENTS]


def extract_answers(
    cases: Sequence[Case], documents: Iterable[Document], min_grade: int
) -> list[Case]:
    """Give each case without an answer the sentences that share most terms with its question."""
    sources = {case.id: answer_sources(case, min_grade) for case in cases}
    needed = {id_ for ids in sources.values() for id_ in ids}
    sentences = {
        document.id: _sentences(document)
        for document in (documents if needed else ())
        if document.id in needed
    }
    answered = []
    for case in cases:
        candidates = [sentence for id_ in sources[case.id] for sentence in sentences.get(id_, ())]
        if candidates:
            asked = set(terms(case.question))
            overlaps = [len(asked & held) for _, held in candidates]
            best = sorted(range(len(candidates)), key=overlaps.__getitem__, reverse=True)
            kept = [index for index in best[:_SENTENCES] if overlaps[index]] or best[:1]
            text = " ".join(candidates[index][0] for index in sorted(kept))
            case = replace(case, answers=(text,), answer_origin="extracted")
        answered.append(case)
    return answered


def _sentences(document: Document) -> list[tuple[str, frozenset[str]]]:
    texts = (document.text[start:end] for start, end in sentence_spans(document.text))
    return [(" ".join(text.split()), frozenset(terms(text))) for text in texts]


def _exported(case: Case, min_grade: int) -> dict[str, object]:
    expected = relevant_ids(case, min_grade)
    return {
        "query_id": case.id,
        "query_text": case.question,
        "ground_truth_answer": case.answers[0],
        "expected_document_ids": expected,
        "highly_relevant_count": len(expected),
        "answer_origin": case.answer_origin,
    }
