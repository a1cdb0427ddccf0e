"""The language of a suite's cases, which chooses its local models."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.models.languages import language_of
from rag_eval_pipeline.records import Case, digest
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import FORMAT, read_document, write_document


class _Named(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    language: str
    # A hash of the texts that it was named for.
    texts: str


def steady_language(store: Store, suite: str, cases: Sequence[Case]) -> str:
    """The store remembers it, so that a few new cases cannot change a suite's models.

    Replies have no say: a commit that answers in the wrong language must score worse.
    """
    key, texts, earlier = f"languages/{suite}.json", case_texts(cases), None
    with suppress(StoreError):
        earlier = read_document(store, key, _Named)
    if earlier and earlier.texts == digest(texts):
        return earlier.language
    language = language_of(texts, earlier.language if earlier else None)
    with suppress(StoreError):
        write_document(store, key, _Named(language=language, texts=digest(texts)))
    return language


def case_texts(cases: Sequence[Case]) -> list[str]:
    return [" ".join([case.question, *case.answers[:1]]) for case in cases]
