"""Exact match and token F1, by the rules of SQuAD (Rajpurkar et al. 2016), for any script."""

import re
import string
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from rag_eval_pipeline.metrics.base import MetricOptions, ScoringContext
from rag_eval_pipeline.metrics.similarity_base import Pair, ReferenceSimilarity
from rag_eval_pipeline.models.terms import UNSPACED
from rag_eval_pipeline.records import Case, Reply

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_PLAIN_SIGNS = str.maketrans("−–‑⁄", "---/")
_FIGURE = re.compile(
    r"((?:(?<![^\s(=$€£])-[$€£]?|(?<![^\s($€£])(?=\.\d))\.?\d+(?:[-.,:/]\d+)*|(?<!\d)\d+(?:[-.,:/]\d+)+)"
)
_GROUPING = re.compile(r",(?=\d{3}(?!\d))|[$€£]")


class LexicalOptions(MetricOptions):
    rules: Literal["any_script", "squad"] = "any_script"
    """`squad` follows SQuAD's script exactly: the answer as it came, and only ASCII punctuation."""

    @model_serializer(mode="wrap")
    def _without_default_rules(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        # Committed baselines record these options, and older ones have no such key.
        return {key: value for key, value in dump(self).items() if value != "any_script"}


def squad_tokens(text: str) -> list[str]:
    """Lower-case words, without ASCII punctuation or English articles."""
    return _ARTICLE.sub(" ", text.lower().translate(_WITHOUT_PUNCTUATION)).split()


def folded_tokens(text: str) -> list[str]:
    """As SQuAD's, but figures keep their signs and points, and no script keeps its punctuation.

    Where no spaces are written, characters.
    """
    tokens: list[str] = []
    # The odd parts are figures, whose sign, point or dash is part of what they say.
    for place, part in enumerate(_FIGURE.split(_composed(text))):
        tokens += [_GROUPING.sub("", part)] if place % 2 else squad_tokens(_folded(part))
    return tokens


def _composed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS)


def _folded(text: str) -> str:
    if text.isascii():
        return text
    composed = unicodedata.normalize("NFKC", text)
    # Punctuation, and invisible characters such as the soft hyphen.
    kept = (c for c in composed if not unicodedata.category(c).startswith(("P", "Cf")))
    return UNSPACED.sub(r" \g<0> ", "".join(kept).replace("−", "").casefold())


class _TokenMetric(ReferenceSimilarity[LexicalOptions]):
    options_type = LexicalOptions

    @abstractmethod
    def agreement(self, answer: list[str], reference: list[str]) -> float: ...

    def references(self, case: Case) -> dict[int, str]:
        given = super().references(case)
        return {place: text for place, text in given.items() if self._tokens(text)} or given

    def read(self, text: str, reply: Reply) -> str:
        return text.strip() if self.options.rules == "squad" else super().read(text, reply)

    def compare(
        self, pairs: Sequence[Pair], context: ScoringContext
    ) -> Mapping[Pair, tuple[float, Sequence[str]]]:
        return {pair: (self._value(*pair), ()) for pair in pairs}

    def _value(self, answer: str, reference: str) -> float:
        if expected := self._tokens(reference):
            return self.agreement(self._tokens(answer), expected)
        # The rules leave nothing of a reference such as "A", which "the" or "?" would then equal.
        return self.agreement(_bare_tokens(answer), _bare_tokens(reference))

    def _tokens(self, text: str) -> list[str]:
        return squad_tokens(text) if self.options.rules == "squad" else folded_tokens(text)


def _bare_tokens(text: str) -> list[str]:
    return _folded(text).lower().translate(_WITHOUT_PUNCTUATION).split() or text.split()


class ExactMatch(_TokenMetric):
    """1 if the answer has the same tokens as a reference, in the same order."""

    default_threshold = 1.0
    advisory = True

    def agreement(self, answer: list[str], reference: list[str]) -> float:
        return float(answer == reference)


class TokenF1(_TokenMetric):
    """2 * shared tokens / (the answer's tokens + the reference's), repeats included."""

    default_threshold = 0.5

    def agreement(self, answer: list[str], reference: list[str]) -> float:
        shared = (Counter(answer) & Counter(reference)).total()
        return 2 * shared / (len(answer) + len(reference))
