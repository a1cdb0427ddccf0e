"""Whether a reply is a refusal: by its flag, else by being empty, else by its words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from rag_eval_pipeline.config import AddedPhrases
from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.metrics.reading import refusal_wording as wording
from rag_eval_pipeline.metrics.reading.answer import prose_of, without_reasoning
from rag_eval_pipeline.metrics.reading.courtesies import is_courtesy, without_courtesies
from rag_eval_pipeline.metrics.reading.markers import CODE
from rag_eval_pipeline.models.declining import declines, without_quotations
from rag_eval_pipeline.models.sentences import sentence_spans
from rag_eval_pipeline.records import Case, Reply

Phrases = Sequence[str] | AddedPhrases | None

# No refusal takes longer to decline, and the patterns stay fast on a text without full stops.
_LONGEST_CLAUSE = 500
_RESULT = re.compile(
    r"(?:\b(?:is|was|are|were)|[=≈])(?: \w+ly| about)? [$€£-]*[0-9](?![0-9]* ?[*×])"
)
_GIVES_UP_WHOLLY = re.compile(
    r"\b(?:answer(?: to)? (?:the|this|your) (?:\w+ )?question|question cannot be answered"
    r"|(?:cannot|can't|unable to) (?:provide an )?answer(?: that| this)?\W*$)"
)


@dataclass(frozen=True, slots=True)
class _Clause:
    text: str
    # Whether it follows a word such as "but" or "however".
    turns: bool
    declines: bool


def reads_as_refusal(answer: str, phrases: Phrases = None) -> bool:
    """Whether the answer declines and gives no answer; docs/metrics.md has the rules.

    A list of `phrases` replaces the built-in wording, and counts in the first sentence.
    Words in quotation marks are someone else's, unless they are the whole answer.
    """
    if isinstance(phrases, AddedPhrases):
        return _has_phrase(answer, phrases.add) or _declines_to_answer(answer)
    return _declines_to_answer(answer) if phrases is None else _has_phrase(answer, phrases)


def with_refusal_settled(reply: Reply, phrases: Phrases = None) -> Reply:
    """Metrics then read `abstained` alone. A reply with no answer field is left as it is."""
    if reply.abstained is not None or reply.answer is None:
        return reply
    refused = _is_blank(reply) or reads_as_refusal(reply.answer, phrases)
    return replace(reply, abstained=True) if refused else reply


def is_refusal(reply: Reply) -> bool:
    """For a reply that went through `with_refusal_settled`."""
    return _is_blank(reply) if reply.abstained is None else reply.abstained


def why_unanswered(reply: Reply) -> str | None:
    """Why there is no text to score as an answer, if there is none."""
    if reply.abstained:
        return "refused"
    return "no answer" if _is_blank(reply) else None


def is_declining(reference: str) -> bool:
    """Whether a reference answer is a refusal. "I Don't Know How to Love Him" is a title."""
    return reads_as_refusal(reference) and not wording.MAY_BE_A_TITLE.match(fold(reference))


def expects_refusal(case: Case) -> bool:
    """Whether the case leaves `answerable` out, and has only references that are refusals."""
    references = [text for text in case.answers if text.strip()]
    return case.answerable is None and bool(references) and all(map(is_declining, references))


def _is_blank(reply: Reply) -> bool:
    return not without_reasoning(reply.answer or "")


@lru_cache(maxsize=4096)
def _declines_to_answer(answer: str) -> bool:
    clauses = list(_clauses(answer))
    first = next((place for place, one in enumerate(clauses) if one.declines), None)
    if first is None:
        return False
    lead_in = [one.text for one in clauses[:first] if not _is_preamble(one.text)]
    if lead_in and not wording.GROUNDWORK.search(lead_in[0]):
        # It answered first, and only giving up on the whole question takes that back.
        return any(_GIVES_UP_WHOLLY.search(one.text) for one in clauses[first:] if one.declines)
    answered = any(map(_RESULT.search, lead_in))
    given_up = False
    rest = [one for one in clauses[first:] if one.declines or not _is_aside(one.text)]
    for before, clause in zip([rest[0], *rest], rest, strict=False):
        if clause.declines:
            given_up = _takes_back(clause.text)
            answered = answered and not given_up
        else:
            answered = answered or _answers(clause, before, given_up)
    return not answered


def _is_preamble(text: str) -> bool:
    return is_courtesy(text) or bool(wording.PREAMBLE.search(text))


def _is_aside(text: str) -> bool:
    return _is_preamble(text) or bool(wording.ADVICE.search(text))


def _takes_back(text: str) -> bool:
    """Whether it concludes that what came before was not enough to answer with."""
    return bool(wording.CONSEQUENCE.match(text) and wording.GIVES_UP.search(text))


def _answers(clause: _Clause, before: _Clause, given_up: bool) -> bool:
    """Whether a statement that follows a hedge gives an answer after all."""
    if wording.GIVES_THE_ANSWER.search(clause.text):
        return True
    if wording.CONCLUDES.match(clause.text) and _RESULT.search(clause.text):
        return True
    # After "so I cannot calculate it", a "however" brings only what is left over.
    hedged = before.declines and not given_up
    return hedged and (clause.turns or bool(wording.DOUBT.search(before.text)))


def _clauses(answer: str) -> Iterator[_Clause]:
    for sentence in _sentences(answer):
        parts = wording.TURN.split(wording.CONCESSION.sub(r"\1, but ", sentence))
        for place, part in enumerate(parts):
            if re.search(r"\w", text := part.strip(" ,")[:_LONGEST_CLAUSE]):
                yield _Clause(text, place > 0, declines(text))


def _has_phrase(answer: str, phrases: Sequence[str]) -> bool:
    sentences = _sentences(answer)
    text = " ".join(sentences)
    starts = (_find_phrase(text, fold(one).replace("’", "'").rstrip(".!。")) for one in phrases)
    return any(start is not None and start < len(sentences[0]) for start in starts)


def _sentences(answer: str) -> list[str]:
    """The answer's own sentences, folded, with a placeholder for each quotation."""
    prose = prose_of(answer)
    text = without_quotations(CODE.sub("code", without_courtesies(prose) or prose))
    return [fold(text[start:end]).replace("’", "'") for start, end in sentence_spans(text)]


def _find_phrase(text: str, phrase: str) -> int | None:
    found = re.search(rf"(?<![a-z0-9]){re.escape(phrase)}(?![a-z0-9])", text) if phrase else None
    return found.start() if found else None
