"""Where a long answer gives its result, as against what it says along the way."""

import re
from collections.abc import Callable, Sequence

from rag_eval_pipeline.metrics.local_judge.figures import Figure
from rag_eval_pipeline.metrics.local_judge.question import Question

_CONCLUDES = re.compile(
    r"^\W*(?:therefore|thus|hence|so|consequently|overall|as a result|round(?:ed|ing)"
    r"|in (?:total|summary|conclusion|short)|to (?:summari[sz]e|sum up|conclude)|conclusion"
    r"|(?:this|that|which) (?:gives|makes|comes to))\b|.*\b(?:is|was) (?:therefore|thus)\b",
    re.IGNORECASE,
)
_PRONOUN = re.compile(r"(?:it|they|this|that)\b", re.IGNORECASE)
_NAMES_THE_ANSWER = re.compile(r"\banswer(?: to (?:the|your) question)?(?: is\b|:)", re.IGNORECASE)
# A plan, or a supposition. It repeats the question's words and settles nothing.
_SETTLES_NOTHING = re.compile(
    r"\b(?:determine|assess|evaluate|see|check|know|understand) (?:if|whether)\b"
    r"|\b(?:we|I) (?:\w+ )?need to\b|^\W*(?:for example|here (?:is|are) (?:a summary|the key))",
    re.IGNORECASE,
)
_AMOUNT = r"[$€£(-]{0,4}(?<![0-9,.])[0-9][0-9,.]*+(?: ?%| [a-z]+)?\)*"
_ARITHMETIC = re.compile(rf"{_AMOUNT}(?:(?: [-+*/x−] | ?[×÷] ?){_AMOUNT})+")
_EQUALS = re.compile(r"[=≈]")
_EARLIER_VALUE = re.compile(
    rf"\b(?:(?:up|down) from|compared (?:to|with)|versus|not) {_AMOUNT}", re.IGNORECASE
)
# How much of the question a sentence must repeat to be about it, or to be its answer.
_ON_TOPIC = 0.3
_RESTATES = 0.5
_NEARLY_AS_MUCH = 0.75


def is_worked(sentences: Sequence[str]) -> bool:
    """Whether the answer shows a calculation."""
    return any(_EQUALS.search(text) and _ARITHMETIC.search(text) for text in sentences)


def results_in(question: Question, sentence: str) -> list[Figure]:
    """Its figures, without the operands of a calculation and the values that it compares with."""
    outcome = _EQUALS.split(sentence)[-1]
    # As in "The total is 12 (7 + 5 = 12)", where the brackets only explain.
    if outcome.count(")") > outcome.count("("):
        outcome = f"{_EQUALS.split(sentence)[0]}, {outcome}"
    return question.read(_EARLIER_VALUE.sub(" ", _ARITHMETIC.sub(" ", outcome))).figures


def concluding(
    question: Question, sentences: Sequence[str], fits: Callable[[str], bool]
) -> list[str]:
    """Of the sentences that `fits` accepts, those that give the answer; none if it accepts none.

    That is the last one marked as a conclusion, else the end of a calculation, else those that
    repeat the most of the question.
    """
    found = [text for text in _joined(sentences) if fits(text)]
    found = [text for text in found if not _SETTLES_NOTHING.search(text)] or found
    shares = [question.topic.share_in(question.read(text)) for text in found]
    worked = is_worked(sentences)
    marked = [
        text
        for text, share in zip(found, shares, strict=True)
        if _NAMES_THE_ANSWER.search(text)
        or (_CONCLUDES.match(text) and (share >= _ON_TOPIC or text is found[-1]))
    ]
    if marked or not found:
        return marked[-1:]
    if worked:
        last = max((at for at, text in enumerate(found) if _EQUALS.search(text)), default=0)
        restated = [at for at in (0, *range(last + 1, len(found))) if shares[at] >= _RESTATES]
        stated = [found[at] for at in restated if not _EQUALS.search(found[at])]
        return [*stated, found[last]]
    least = max(shares) * _NEARLY_AS_MUCH if max(shares) >= _RESTATES else 0
    return [
        text
        for at, (text, share) in enumerate(zip(found, shares, strict=True))
        if share >= least or ((at == 0 or shares[at - 1] >= least) and _points_back(question, text))
    ]


def _points_back(question: Question, sentence: str) -> bool:
    """Whether it answers without repeating the question, as in "Twelve." or "That is 5% more"."""
    return bool(_PRONOUN.match(sentence) or not question.read(sentence).words)


def restates(question: Question, sentence: str) -> bool:
    """Whether the sentence takes up the question, and is no mere plan to answer it."""
    enough = question.topic.share_in(question.read(sentence)) >= _RESTATES
    return enough and not _SETTLES_NOTHING.search(sentence) and not sentence.startswith("If ")


def _joined(sentences: Sequence[str]) -> list[str]:
    """A sentence that ends in a colon goes on in the next."""
    following = [*sentences[1:], ""][: len(sentences)]
    return [
        f"{text} {after}" if text.endswith(":") else text
        for text, after in zip(sentences, following, strict=True)
    ]
