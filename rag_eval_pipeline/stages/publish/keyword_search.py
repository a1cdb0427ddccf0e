"""A plain search of the corpus, by which advice tells a weak retriever from a hard question."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from rag_eval_pipeline.errors import TargetError
from rag_eval_pipeline.records import Case, Source
from rag_eval_pipeline.verdict.diagnosis import Documents

if TYPE_CHECKING:
    from rag_eval_pipeline.targets.reference.retriever import Retriever

# A larger corpus takes more than a few seconds to index, and is not searched.
_MOST_CHARACTERS = 10_000_000
# Documents that are longer on average are searched in chunks: a whole book holds any evidence.
_LONGEST_PASSAGE = 3000
_USUAL_K = 10


@dataclass
class KeywordSearch:
    """BM25, with the case's filters and history. The index is built at the first search."""

    documents: Documents
    # How many results the target was asked for, if it was asked.
    k: int | None

    def __call__(self, case: Case) -> Sequence[Source]:
        if self._retriever is None:
            return ()
        question, k = case.question, self.k or _USUAL_K
        try:
            found = self._retriever.search(question, k, history=case.history, filters=case.filters)
        except TargetError:
            # The filter is in a language of the user's own system.
            return ()
        return found[:k]

    @cached_property
    def _retriever(self) -> "Retriever | None":
        documents = (self.documents() or {}).values()
        size = sum(len(document.text) for document in documents)
        if not 0 < size <= _MOST_CHARACTERS:
            return None
        from rag_eval_pipeline.targets.reference.options import ReferenceOptions
        from rag_eval_pipeline.targets.reference.retriever import Retriever

        is_long = size > _LONGEST_PASSAGE * len(documents)
        options = ReferenceOptions(chunk_size=_LONGEST_PASSAGE if is_long else None)
        return Retriever(documents, options)
