"""Drafts golden cases from a corpus with a model, and keeps only those that stand checking."""

import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest

from msgspec.structs import replace

from rag_eval_pipeline.inputs.golden.build import derived_id
from rag_eval_pipeline.inputs.passages import words
from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Form
from rag_eval_pipeline.llm.model import LanguageModel
from rag_eval_pipeline.models.terms import terms
from rag_eval_pipeline.records import Case, Document, Source
from rag_eval_pipeline.targets.reference.options import ReferenceOptions
from rag_eval_pipeline.targets.reference.retriever import Retriever

_PASSAGE_CHARACTERS = 1500
_TRIES_A_CASE = 3
_SEARCHED_DOCUMENTS = 5
_SHORTEST_QUOTE = 12
# Questions that share this much of their terms are one question.
_ALIKE = 0.8


# A form's title is part of the request, and so of the key of its recorded reply.
class _DraftQuestion(Form, title="Question"):
    question: str


class _DraftCase(_DraftQuestion, title="Answered"):
    answer: str
    evidence: list[str]


class _DraftCheck(Form, title="Check"):
    reason: str
    answered: bool


# A kind of question, to its prompt, the form of its reply, and the passages that it is made from.
KINDS: dict[str, tuple[str, type[_DraftQuestion], int]] = {
    "single": ("draft_single", _DraftCase, 1),
    "multi-hop": ("draft_multi_hop", _DraftCase, 2),
    "unanswerable": ("draft_unanswerable", _DraftQuestion, 1),
}


class _Dropped(Exception):
    """Why a draft is not kept."""


class Drafter:
    """Collects the drafts that are kept in `cases`, and why others were not in `dropped`."""

    def __init__(self, model: LanguageModel, documents: Iterable[Document], seed: int) -> None:
        options = ReferenceOptions(chunk_size=_PASSAGE_CHARACTERS, chunks_per_document=2)
        self._retriever = Retriever(documents, options)
        self._titles = {
            passage.document.id: passage.document.title for passage in self._retriever.passages
        }
        self._model = model
        self._seed = seed
        self._asked: list[frozenset[str]] = []
        self.cases: list[Case] = []
        self.dropped: Counter[str] = Counter()
        # Set once the model could not be called; what was drafted until then is kept.
        self.failure: CallFailed | None = None

    def draft(self, wanted: Mapping[str, int]) -> None:
        for kind, count in wanted.items():
            task, form, _ = KINDS[kind]
            goal = len(self.cases) + count
            material = islice(self._material(kind), count * _TRIES_A_CASE)
            while not self.failure and (batch := list(islice(material, goal - len(self.cases)))):
                asked = [(self._request(task, form, passages), form.read) for passages in batch]
                drafts = self._model.ask_all(asked, f"Drafting {kind} questions")
                for passages, draft in zip(batch, drafts, strict=True):
                    try:
                        self.cases.append(self._case(kind, passages, draft))
                    except _Dropped as why:
                        self.dropped[str(why)] += 1

    def _material(self, kind: str) -> Iterator[list[Source]]:
        """Every document gives a passage before any gives a second."""
        chance = random.Random(f"{self._seed} {kind}")
        passages = [
            passage.source(0) for passage in self._retriever.passages if passage.text.strip()
        ]
        by_document = defaultdict(list)
        for passage in chance.sample(passages, len(passages)):
            by_document[passage.id].append(passage)
        paired = set()
        for passage in (
            source for turn in zip_longest(*by_document.values()) for source in turn if source
        ):
            if KINDS[kind][2] == 1:
                yield [passage]
                continue
            for near in self._retriever.search(passage.text or "", _SEARCHED_DOCUMENTS):
                pair = frozenset((passage.text, near.text))
                if near.id != passage.id and len(pair) == 2 and pair not in paired:
                    paired.add(pair)
                    yield [passage, near]
                    break

    def _request(
        self, task: str, form: type[Form], passages: Sequence[Source], **more: str
    ) -> ChatRequest:
        shown = [{"title": self._titles[passage.id], "text": passage.text} for passage in passages]
        text = json.dumps({"passages": shown, **more}, ensure_ascii=False, indent=1)
        return self._model.request(task, text, form.model_json_schema())

    def _case(self, kind: str, passages: list[Source], draft: _DraftQuestion | CallFailed) -> Case:
        if isinstance(draft, CallFailed):
            raise self._failed(draft)
        asked = frozenset(terms(draft.question) or words(draft.question))
        if not asked:
            raise _Dropped("no question")
        if any(len(asked & other) >= _ALIKE * len(asked | other) for other in self._asked):
            raise _Dropped("duplicate question")
        case = Case("", " ".join(draft.question.split()), tags=("model-generated", kind))
        if isinstance(draft, _DraftCase):
            case = _with_labels(case, draft, passages)
        else:
            self._refuse_if_answered(case.question, passages[0])
            case = replace(case, answerable=False)
        self._asked.append(asked)
        return replace(case, id=derived_id(case), metadata={"drafted_by": self._model.name})

    def _refuse_if_answered(self, question: str, passage: Source) -> None:
        """The model saw one passage, and another document may well hold the answer."""
        found = self._retriever.search(question, _SEARCHED_DOCUMENTS)
        passages = list({source.text: source for source in (*found, passage)}.values())
        request = self._request("draft_check", _DraftCheck, passages, question=question)
        try:
            if self._model.ask(request, _DraftCheck.read).answered:
                raise _Dropped("the corpus answers it")
        except CallFailed as failure:
            raise self._failed(failure) from None

    def _failed(self, failure: CallFailed) -> _Dropped:
        if failure.raw is not None:
            return _Dropped("unreadable reply")
        if failure.kind != "permanent":
            self.failure = self.failure or failure
        return _Dropped(f"failed call ({failure.cause})")


def _with_labels(case: Case, draft: _DraftCase, passages: Sequence[Source]) -> Case:
    if not draft.answer:
        raise _Dropped("no answer")
    quotes, quoted = [], set()
    for quote in draft.evidence:
        found = {
            passage.id: text
            for passage in passages
            if (text := _as_written(quote, passage.text or ""))
        }
        if not found:
            raise _Dropped("quote not in the corpus")
        id_, text = next(iter(found.items()))
        quotes.append(text)
        # A quote that both passages hold does not show that both are needed.
        if len(found) == 1:
            quoted.add(id_)
    if len(quoted) < len(passages):
        raise _Dropped("a passage has no quote")
    return replace(
        case,
        answers=(draft.answer,),
        answer_origin="model-generated",
        answerable=True,
        relevant={passage.id: 1 for passage in passages},
        required_evidence=tuple(dict.fromkeys(quotes)),
    )


def _as_written(quote: str, text: str) -> str | None:
    """The quote as the text has it. Only spacing, letter case and enclosing marks may differ."""
    parts = quote.strip(' \n"“”').split()
    if len(" ".join(parts)) < min(_SHORTEST_QUOTE, len(text.strip())):
        return None
    found = re.search(r"\s+".join(map(re.escape, parts)), text, re.IGNORECASE)
    return found[0] if found else None
