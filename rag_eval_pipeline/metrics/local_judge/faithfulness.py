"""Whether the retrieved passages bear out each claim of an answer."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from rag_eval_pipeline.metrics.answer_text import plain_text
from rag_eval_pipeline.metrics.local_judge.content import Content
from rag_eval_pipeline.metrics.local_judge.question import Question, Text
from rag_eval_pipeline.metrics.local_judge.statements import (
    negates,
    sentences_of,
    statements_of,
    yes_or_no,
)
from rag_eval_pipeline.metrics.local_judge.weights import WEIGHTS, Features, log_odds, logistic
from rag_eval_pipeline.metrics.score_cache import Inferences
from rag_eval_pipeline.models.batching import Pair
from rag_eval_pipeline.models.entailment import Inference

# Words about the answering itself, which no passage needs to hold.
_FRAMING = (
    "according based given provided passage context document source information answer question "
    "mention state suggest following step summary conclusion therefore however additionally "
    "furthermore overall finally example note sure yes said earlier"
)
_SOURCES = r"(?:passages?|context|documents?|sources|texts?|excerpts?)"
# Sentences about the conversation or about the sources, which no passage could bear out.
_NO_CLAIM = re.compile(
    r"^\W*(?:(?:you(?: are|['’]re)|that(?: is|['’]s)) (?:\w+ )?)?"
    r"(?:right|wrong|true|false|(?:in)?correct)\W*$"
    r"|^\W*(?:I understand|for (?:more|further) (?:information|details)|(?:the|your) question)\b"
    r"|^\W*(?:here|there) are (?:several|a few|some|many|various) [^,.]{0,40}\W*$"
    r"|\b(?:consult(?:ing)?|seek(?:ing)?)\b.*\b(?:professional|doctor|expert|advis[oe]r|attorney"
    r"|lawyer|provider|advice|guidance)"
    r"|\bunable to answer\b|\b(?:no|not|none)\b(?: \w+){0,3} mention(?:s|ed)?\b"
    rf"|\b(?:no|not|none)\b.*\b(?:in|on|by) (?:the|these) (?:\w+ )?{_SOURCES}\b(?! of)",
    re.IGNORECASE,
)
_FRAGMENT = 3
_NOT_A_LETTER = re.compile(r"[^\w\u0900-\u0963\u0970-\u0dff]+")
# The log-odds of a claim that a rule settles.
_CERTAIN = 4
# The higher, the more the weakest claim alone decides.
_STEEPNESS = 2


class Passages(Text):
    def __init__(self, texts: Sequence[str], question: Question) -> None:
        found = (" ".join(sentence.split()) for text in texts for sentence in sentences_of(text))
        super().__init__(list(found), question)
        self.neighbours = {frozenset(pair) for pair in pairwise(self.whole.items)}
        self.letters = _letter_runs(" ".join(self.sentences), question)


@dataclass(frozen=True)
class AnswerClaim:
    """One sentence of an answer, set against the passages."""

    question: Question
    sentence: str
    text: str
    passages: Passages
    verdict: bool | None = None
    """For a bare yes or no, whose text is the question that it affirms or denies."""

    @cached_property
    def content(self) -> Content:
        return self._unframed(self.text)

    @cached_property
    def novel(self) -> Content:
        """What neither the passages nor the question hold."""
        known = self.passages.whole
        absent = self.content.without(known).without(self.question.content)
        return absent.having(item for item in absent.items if not known.nearly_has(item))

    @cached_property
    def premise(self) -> str:
        return self.passages.excerpt(self.content, min(1.5, len(self.content) / 4))

    @cached_property
    def pair(self) -> Pair:
        if len(self.content) <= _FRAGMENT >= len(self.text.split()) and self.verdict is None:
            return self.premise, f"{self.question.text} {self.text}"
        return self.premise, self.text

    @cached_property
    def is_quoted(self) -> bool:
        """Whether the passages have the claim's terms in one unbroken run, and negate it alike."""
        run, source = self.content.items, self._unframed(self.premise).items
        starts = (at for at, item in enumerate(source) if (item,) == run[:1])
        return any(source[at : at + len(run)] == run for at in starts) and not self.opposed

    @cached_property
    def opposed(self) -> bool:
        return negates(self.text, self.content) != negates(self.premise, self.content)

    @cached_property
    def has_wrong_figure(self) -> bool:
        """Whether a figure is in no passage, or takes the place of another in the sources."""
        # The "two" of "for two reasons" counts what the answer itself lists.
        stated = (f for f in self.novel.figures if f.kind != "number" or not f.written.isalpha())
        return any(stated) or bool(self._unframed(self.premise).replaced_in(self.content))

    @cached_property
    def features(self) -> Features:
        content, passages, letters = (
            self.content,
            self.passages,
            _letter_runs(self.text, self.question),
        )
        pairs = [frozenset(pair) for pair in pairwise(content.items)]
        adjacent = sum(pair in passages.neighbours for pair in pairs)
        located = content.share_in(self.question.read(passages.excerpt(content, math.inf)))
        return {
            "spelling": len(letters & passages.letters) / max(len(letters), 1),
            "in_one_sentence": located,
            "in_order": adjacent / len(pairs) if pairs else located,
            "novel": math.log1p(sum(map(self.novel.weight, self.novel.distinct))),
            "size": math.log1p(len(content)),
        }

    def _unframed(self, text: str) -> Content:
        content, framing = self.question.read(text), self.question.read(_FRAMING)
        return content.having(item for item in content.items if item not in framing)


def claims_of(question: Question, answer: str, texts: Sequence[str]) -> list[AnswerClaim]:
    """One for each sentence that a passage could bear out."""
    passages = Passages([texts] if isinstance(texts, str) else texts, question)
    statements = statements_of(answer)
    claims: list[AnswerClaim] = []
    lead_ins: list[AnswerClaim] = []
    for statement in statements:
        claim = AnswerClaim(question, statement.sentence, yes_or_no(statement.text)[1], passages)
        # A list's number, left behind by the sentence that it stood in.
        is_stray = re.fullmatch(r"[0-9]\.", claim.text) and len(statements) > 1
        is_aside = _NO_CLAIM.search(claim.text)
        if not claim.content or is_stray or (is_aside and not claim.has_wrong_figure):
            continue
        is_lead_in = claim.text.endswith((":", "：")) and not claim.has_wrong_figure
        (lead_ins if is_lead_in else claims).append(claim)
    verdict = yes_or_no(plain := plain_text(answer))[0]
    if verdict is not None and not claims:
        return [AnswerClaim(question, sentences_of(plain)[0], question.affirmed, passages, verdict)]
    # A lead-in is borne out by what follows it. Where nothing does, it must stand by itself.
    return claims or (lead_ins if len(statements) == 1 else [])


def _letter_runs(text: str, question: Question) -> set[str]:
    """Short runs of letters, which match a word in any inflection or compound, in any language."""
    letters = _NOT_A_LETTER.sub(" ", text.casefold()).strip()
    size = 2 if question.language in ("zh", "ja", "ko") else 4
    return {letters[at : at + size] for at in range(len(letters) - size + 1)}


@dataclass(frozen=True)
class Support:
    """How far the passages bear out a whole answer."""

    value: float
    """The support for the weakest claims, of which 0.5 is just enough; 1 if nothing is claimed."""
    claims: int
    unsupported: list[str]
    """The sentences that fail the answer."""


def pairs_to_read(claims: Sequence[AnswerClaim]) -> list[Pair]:
    return [claim.pair for claim in claims if is_open(claim)]


def weigh_claims(claims: Sequence[AnswerClaim], inferences: Inferences) -> Support:
    """One claim that is plainly unsupported fails an answer of any length."""
    if not claims:
        return Support(1.0, 0, [])
    odds = [support(claim, inferences) for claim in claims]
    # Of many sound claims one will look weak by chance, so a long answer has a lower bar.
    bars = WEIGHTS["bars"]
    bar = bars["many"] + (bars["one"] - bars["many"]) / len(claims) ** 2
    value = logistic(_STEEPNESS * (weakest(odds) - bar))
    weak = [
        claim.sentence
        for claim, own in zip(claims, odds, strict=True)
        if own < bar or (value < 0.5 and own == min(odds))
    ]
    return Support(round(value, 3), len(claims), weak)


def weakest(odds: Sequence[float]) -> float:
    """A soft minimum: a little under the lowest odds, where others are nearly as low."""
    return -math.log(sum(math.exp(-_STEEPNESS * own) for own in odds)) / _STEEPNESS


def is_open(claim: AnswerClaim) -> bool:
    """Whether it takes the entailment model to settle the claim."""
    is_settled = claim.verdict is None and (claim.is_quoted or claim.has_wrong_figure)
    return bool(claim.premise) and not is_settled


def all_features(claim: AnswerClaim, read: Inference) -> Features:
    return {**claim.features, "entailed": read.entailment, "contradicted": read.contradiction}


def support(claim: AnswerClaim, inferences: Inferences) -> float:
    """The log-odds that the passages bear the claim out."""
    if not is_open(claim):
        return _CERTAIN if claim.premise and claim.is_quoted else -_CERTAIN
    read = inferences[claim.pair]
    # The model also calls unrelated text a contradiction.
    is_related = claim.features["in_one_sentence"] >= 0.5
    if claim.verdict is not None:
        chance = read.entailment if claim.verdict else read.contradiction * is_related
        return _CERTAIN * (2 * chance - 1)
    # A plain contradiction is too rare in the fitted data to earn its weight there.
    is_alike = is_related and len(claim.novel) <= 1 and len(claim.content) > 2
    if is_alike and read.contradiction >= (0.9 if claim.opposed else 0.995):
        return -_CERTAIN
    return log_odds("claim", all_features(claim, read))
