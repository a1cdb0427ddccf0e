"""Whether a reply is a refusal, and the metrics that count right and wrong refusals."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from msgspec.structs import replace

from rag_eval_pipeline.config import AddedPhrases
from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.metrics.answer_text import (
    is_courtesy,
    prose_of,
    without_courtesies,
    without_reasoning,
)
from rag_eval_pipeline.metrics.base import (
    Measurement,
    Metric,
    MetricOptions,
    ScoringContext,
    Trial,
)
from rag_eval_pipeline.metrics.markers import CODE
from rag_eval_pipeline.metrics.ranking import count_relevant
from rag_eval_pipeline.models.declining import declines, without_quotations
from rag_eval_pipeline.models.sentences import sentence_spans
from rag_eval_pipeline.records import Case, Reply


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


# The patterns below match case-folded text. These words name what a system answers from.
_SOURCE_WORDS = (
    r"(?:contexts?|passages?|excerpts?|snippets?|search results?|sources|knowledge ?base"
    r"|information|evidence|texts?|documents?|documentation|materials?)"
)
_MATERIAL = (
    rf"(?:(?:provided|given|retrieved|available) (?:[\w-]+ ){{0,2}}\w+|\w+ (?:provided|given)"
    rf"|(?:^|(?<=the )|(?<=these )|(?<=this )|(?<=my )){_SOURCE_WORDS})"
)
# The speaker gives up, and does not only find something lacking.
_GIVES_UP = re.compile(
    r"\b(?:cannot|can't|can not|unable|impossible|not (?:be )?(?:possible|able))\b"
)
# The text goes on after its verb, and names nothing that a system could be lacking.
_MAY_BE_A_TITLE = re.compile(
    rf"(?!.*\b(?:{_SOURCE_WORDS}|info|data|details?|answers?|knowledge|question|that|this)\b)"
    r"\W*i (?:do not|can not|cannot|\w+n['’]t) \w+ \w"
)

# Where a reply turns from one thought to another.
_TURN = re.compile(
    r";\s|(?<!nothing )\b(?:but|however|nevertheless|nonetheless|that said|although|though|yet,"
    r"|aber|jedoch|allerdings|mais|cependant|toutefois|pero|sin embargo|no obstante|porém|maar)\b,?"
    r"|, (?:so|therefore)\b|(?<=for sure), |(?<=for certain), |(?<=not sure), "
    r"|(?<=[すん])が、|しかし|ただし|但是?|不过|不過|然而"
)
# "While A, B" turns at its comma.
_CONCESSION = re.compile(
    r"^(?:while|although|(?:even )?though) (.*?), (?=(?:the|it|its|i|we|you|they|there|this)\b)"
)
_CONSEQUENCE = re.compile(
    r"\W*(?:therefore|thus|hence|so|consequently|as a result|without|since|because|given"
    r"|based on|in (?:conclusion|summary|short))\b"
)
_CONCLUDES = re.compile(r"\W*(?:therefore|thus|hence|so|rounded|in (?:conclusion|summary|short))\b")
_GIVES_THE_ANSWER = re.compile(
    r"\b(?:the (?:final |correct |likely )?answer (?:to (?:the|your) question )?is(?! not)"
    r"|my best (?:guess|estimate) is|i (?:believe|think) (?:it|that|the))\b"
)
# Doubt alone, after which the next statement is the answer.
_DOUBT = re.compile(r"\b(?:sure|certain|unsure|certainty|exactly|explicitly|directly)\W*$")
# How an answer would be worked out, or what the sources hold. Neither is an answer yet.
_GROUNDWORK = _any(
    r"(?:^|, )(?:in order )?to (?:\w+ly )?"
    r"(?:answer|calculate|determine|compute|estimate|assess|find)\b.*"
    r"\b(?:we|i|you would|one would)\b",
    r"\bto answer (?:the|this|your) question\b.*:$",
    r"\b(?:is|can be) (?:\w+ly )?(?:calculated|computed) (?:by|as|using)\b",
    r"\bis an? (?:\w+ )?(?:measure|metric) (?:of|that|used)\b",
    rf"\b{_MATERIAL} (?:includes?|contains?|provides?)\b"
    r"(?! that|.*: \w)",
)
# What may come before a refusal without being an answer: apologies, and talk of the search.
_PREAMBLE = _any(
    r"^\W*(?:(?:i'm|i am) (?:\w+ )?(?:sorry|afraid)|sorry|i apologi[sz]e|(?:my )?apologies"
    r"|unfortunately|hmm+|well)(?: for [^,]*| about that| to say)?\W*$",
    r"\b(?:i(?: have|'ve)? (?:\w+ly )?(?:searched|looked|checked|reviewed|read|went through)"
    r"|i (?:understand|appreciate|wish)|you(?:'re| are)? ask(?:ed|ing)|let me|the question asks)\b",
    r"\b(?:as an ai|language model|my (?:last|knowledge|training))\b[^,]*$",
    rf"(?:\b{_MATERIAL}|^it|^they) (?:only |mainly |primarily |instead )?"
    r"(?:discuss(?:es)?|covers?|describes?|focus(?:es)? on|talks? about|(?:is|are) about|relates?"
    r"|pertains?|deals? with|(?:contains?|provides?|includes?) (?:\w+ )?(?:information|details))\b"
    r"(?!.*: \w)",
    rf"(?:\b{_MATERIAL}|^it|^they) only\b",
    r"\b(?:tut mir leid|entschuldig\w+|désolée?|lo siento|lamento|desculpe|mi dispiace)\b",
    r"申し訳|すみません|残念|抱歉|对不起|對不起|遗憾|죄송",
)
# What may follow a refusal without being an answer. Before one, it may well be the answer.
_ADVICE = _any(
    r"^\W*(?:to (?:calculate|determine|find|compute|assess|get|obtain)|(?:if|once) you (?:can|could"
    r"|have|need|provide|share)"
    r"|i can (?:\w+ )?(?:provide|give|offer)(?: you)?(?: with)? (?:some|a general)"
    r"|for (?:the most|more|further|accurate|specific|up-to-date|the latest)"
    r"|please|kindly|try|ask|contact|check|consult|refer|visit|see|feel free|here's how)\b",
    r"\b(?:i|we|you|one)(?:'d|'ll| would| will)(?: \w+ly| first| also)? (?:need|have to|look)\b",
    r"\byou (?:\w+ly )?(?:can|could|may|might|should)(?: want to| wish to| also)? (?:\w+ly )?"
    r"(?:find|check|ask|try|refer|consult|contact|look|visit|obtain|access|search|provide|reach"
    r"|calculate|compute|determine|call)\b",
    r"\bi(?:'d| would)? (?:recommend|suggest|advise)\b|\b(?:is|be) (?:best|recommended|advisable)",
    r"\bi(?: can|'d| would|'ll| will|'m| am) (?:\w+ ){0,3}(?:help|assist|guide|explain|show)\b",
    r"\b(?:can|may|might|could|would|should|will) (?:\w+ly )?"
    r"(?:be (?:found|obtained|available|calculated|able to)|help|know)\b",
    r"\?\W*$|？$|\b(?:important to note|worth noting)\b",
    r"\b(?:general|common|potential|several|various) (?:\w+ )?"
    r"(?:factors|reasons|information|guidance|overview|idea|steps|advice)\b",
    r"\b(?:bitte|wenden sie|fragen sie|empfehle|helfen|veuillez|contacte[rz]|je vous \w+"
    r"|vous pouvez|por favor|recomiendo|sugiero|puedes? (?:consultar|contactar|preguntar))\b",
    r"ください|お勧め|请|請|建议|建議",
)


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
    """The reply with `abstained` set if its answer is empty or declines. A target's flag wins.

    Metrics then read `abstained` alone. A reply with no answer field is left as it is.
    """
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
    return reads_as_refusal(reference) and not _MAY_BE_A_TITLE.match(fold(reference))


def expects_refusal(case: Case) -> bool:
    """Whether the case leaves `answerable` out, and has only references that are refusals."""
    references = [text for text in case.answers if text.strip()]
    return case.answerable is None and bool(references) and all(map(is_declining, references))


def _is_blank(reply: Reply) -> bool:
    return not without_reasoning(reply.answer or "")


@lru_cache(maxsize=4096)
def _declines_to_answer(answer: str) -> bool:
    clauses = list(_clauses(answer))
    first = next((place for place, clause in enumerate(clauses) if clause.declines), None)
    if first is None:
        return False
    lead_in = [clause.text for clause in clauses[:first] if not _is_preamble(clause.text)]
    if lead_in and not _GROUNDWORK.search(lead_in[0]):
        # The reply answered first, and only giving up on the whole question takes that back.
        return any(_GIVES_UP_WHOLLY.search(clause.text) for clause in clauses if clause.declines)
    answered = any(map(_RESULT.search, lead_in))
    given_up = False
    rest = [clause for clause in clauses[first:] if clause.declines or not _is_aside(clause.text)]
    for before, clause in zip([rest[0], *rest], rest, strict=False):
        if clause.declines:
            given_up = _takes_back(clause.text)
            answered = answered and not given_up
        else:
            answered = answered or _answers(clause, before, given_up)
    return not answered


def _is_preamble(text: str) -> bool:
    return is_courtesy(text) or bool(_PREAMBLE.search(text))


def _is_aside(text: str) -> bool:
    return _is_preamble(text) or bool(_ADVICE.search(text))


def _takes_back(text: str) -> bool:
    """Whether the clause concludes that what came before was not enough to answer with."""
    return bool(_CONSEQUENCE.match(text) and _GIVES_UP.search(text))


def _answers(clause: _Clause, before: _Clause, given_up: bool) -> bool:
    """Whether a statement that follows a hedge gives an answer after all."""
    if _GIVES_THE_ANSWER.search(clause.text):
        return True
    if _CONCLUDES.match(clause.text) and _RESULT.search(clause.text):
        return True
    # After "so I cannot calculate it", a "however" brings only what is left over.
    hedged = before.declines and not given_up
    return hedged and (clause.turns or bool(_DOUBT.search(before.text)))


def _clauses(answer: str) -> Iterator[_Clause]:
    for sentence in _sentences(answer):
        parts = _TURN.split(_CONCESSION.sub(r"\1, but ", sentence))
        for place, part in enumerate(parts):
            if re.search(r"\w", text := part.strip(" ,")[:_LONGEST_CLAUSE]):
                yield _Clause(text, place > 0, declines(text))


def _has_phrase(answer: str, phrases: Sequence[str]) -> bool:
    sentences = _sentences(answer)
    text = " ".join(sentences)
    folded = (fold(phrase).replace("’", "'").rstrip(".!。") for phrase in phrases)
    starts = (_find_phrase(text, phrase) for phrase in folded)
    return any(start is not None and start < len(sentences[0]) for start in starts)


def _sentences(answer: str) -> list[str]:
    """The answer's own sentences, folded, with a placeholder for each quotation."""
    prose = prose_of(answer)
    text = without_quotations(CODE.sub("code", without_courtesies(prose) or prose))
    return [fold(text[start:end]).replace("’", "'") for start, end in sentence_spans(text)]


def _find_phrase(text: str, phrase: str) -> int | None:
    found = re.search(rf"(?<![a-z0-9]){re.escape(phrase)}(?![a-z0-9])", text) if phrase else None
    return found.start() if found else None


def answerability(case: Case, min_grade: int) -> bool | None:
    """As labelled; otherwise a case with an answer, evidence or a source is answerable.

    One whose references are all refusals, such as "The documents do not say", is not.
    """
    if case.answerable is not None:
        return case.answerable
    if expects_refusal(case):
        return False
    implied = case.answers or case.required_evidence or count_relevant(case, min_grade)
    return True if implied else None


class Abstention(Metric[MetricOptions]):
    """1 if the target answered exactly when the case is answerable."""

    layer = "answer"
    family = "grounding"
    default_threshold = 1.0
    # The cases that it applies to; None for both kinds.
    answerable: ClassVar[bool | None] = None

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        labelled = answerability(case, min_grade)
        if labelled is None:
            return "the case does not say whether it is answerable"
        if self.answerable not in (None, labelled):
            return f"the case is {'answerable' if labelled else 'unanswerable'}"
        return None

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        right = (
            is_refusal(trial.reply) != answerability(trial.case, context.min_grade)
            for trial in trials
        )
        return [Measurement(float(is_right == self.higher_is_better)) for is_right in right]


class FalseRefusal(Abstention):
    """1 if an answerable question was refused."""

    default_threshold = 0.0
    higher_is_better = False
    answerable = True


class FalseAnswer(Abstention):
    """1 if an unanswerable question was answered."""

    default_threshold = 0.0
    higher_is_better = False
    answerable = False
