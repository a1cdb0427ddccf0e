"""Which way an answer comes down on a question of yes or no, or of one thing or another."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rag_eval_pipeline.metrics.cached_readings import Inferences
from rag_eval_pipeline.metrics.local_judge.comparison import Comparison, Ruling
from rag_eval_pipeline.metrics.local_judge.conclusion import concluding, restates
from rag_eval_pipeline.metrics.local_judge.content import Item
from rag_eval_pipeline.metrics.local_judge.question import Question
from rag_eval_pipeline.metrics.local_judge.statements import direction_of, negates, yes_or_no
from rag_eval_pipeline.metrics.similarity_base import Pair

_LEAD_IN = re.compile(
    r"^\W*(?:therefore|thus|so|in (?:short|summary|conclusion)|(?:based on|according to) [^,]+),? "
    r"|^.*?\banswer(?: to (?:the|your) question)? is:? ",
    re.IGNORECASE,
)
_CHOICES = re.compile(
    r"(?:\b\w+, )*\b\w+,? or (?:an? |the )?\w+|(?<=[Aa]mong )(?:\w+, )+(?:\w+ )?and \w+"
)
_NONE = re.compile(r"\W*(?:there (?:are|is|were|was) )?(?:none|nothing)\W*$", re.IGNORECASE)
# Against the question's own words, a contradiction must reach 0.9 to count as a half.
_DENIAL_POWER = 6.6
_WORDS = ("no", "yes")


@dataclass(frozen=True)
class Stance:
    """One side is a bare yes or no, so the model must read which the other side means."""

    pairs: list[Pair]
    yes: bool
    # The text already affirms the question in its own words, so it need only not contradict it.
    restated: bool = False

    def ruling(self, inferences: Inferences) -> Ruling:
        if (read := inferences.get(self.pairs[0])) is None:
            return Ruling(0.5, 0, "")
        chance = read.entailment if self.yes else read.contradiction
        if self.restated:
            denied = read.contradiction**_DENIAL_POWER
            chance = 1 - denied if self.yes else denied
        verb = "both mean" if chance >= 0.5 else "do not both mean"
        reason = f"The answer and the reference {verb} {_WORDS[self.yes]}."
        return Ruling(chance, float(chance >= 0.5), reason)


def by_polarity(comparison: Comparison) -> Ruling | Stance | None:
    """None unless a yes, a no or a "none" is at stake, and the answer takes a side."""
    question, sentences = comparison.question, comparison.answer.sentences
    expected, grounds = yes_or_no(comparison.point)
    if expected is None:
        given, explanation = yes_or_no(" ".join(sentences))
        if given is not None and not explanation and question.asks_yes_or_no:
            return _stance(question, comparison.point, given)
        is_none = _NONE.match(comparison.point)
        sentence = deciding_sentence(question, sentences) if is_none else None
        if sentence and _denies(question, sentence):
            return Ruling.of(True, "The answer says that there is none, as the reference does.")
        return None
    if (given := _said_outright(sentences)) is None:
        sentence = deciding_sentence(question, sentences) if question.asks_yes_or_no else None
        if sentence is None:
            return None if grounds else _stance(question, " ".join(sentences), expected)
        if not _denies(question, sentence):
            return Stance([(sentence, question.affirmed)], expected, restated=True)
    if bool(given) != expected:
        return Ruling.other(_WORDS[expected], _WORDS[not expected])
    return Ruling.of(True, f"The answer says {_WORDS[expected]}, as the reference does.")


def by_choice(comparison: Comparison) -> Ruling | None:
    """None unless the question offers "A or B", and both sides pick one."""
    question = comparison.question
    expected = _choice_in(question, comparison.point)
    sentence = deciding_sentence(question, comparison.answer.sentences) if expected else None
    if (given := _choice_in(question, sentence) if sentence else None) is None:
        return None
    if given != expected:
        return Ruling.against("The answer picks another of the question's choices.")
    if comparison.wrong_grounds:
        return None
    return Ruling.of(True, "The answer picks the same of the question's choices.")


def deciding_sentence(question: Question, sentences: Sequence[str]) -> str | None:
    """The sentence that turns the question into a statement, if one does."""
    found = concluding(question, sentences, lambda text: restates(question, text))
    return max(found, key=lambda text: question.topic.share_in(question.read(text)), default=None)


def _stance(question: Question, text: str, yes: bool) -> Ruling | Stance:
    # The model also calls unrelated text a contradiction.
    if not question.content.share_in(question.read(text)):
        return Ruling.of(False, "Only one of the answer and the reference says yes or no.")
    return Stance([(text, question.affirmed)], yes)


def _said_outright(sentences: Sequence[str]) -> bool | None:
    """The yes or no that opens an answer, else the last one that it draws as a conclusion."""
    opening = yes_or_no(" ".join(sentences))[0]
    rests = (_LEAD_IN.sub("", text) for text in sentences if _LEAD_IN.match(text))
    drawn = [said for rest in rests if (said := yes_or_no(rest)[0]) is not None]
    return drawn[-1] if opening is None and drawn else opening


def _denies(question: Question, sentence: str) -> bool:
    """Whether it negates the question, or has a fall where the question has a rise."""
    is_reversed = direction_of(question.main) * direction_of(sentence) < 0
    return is_reversed or negates(sentence, question.topic)


def _choice_in(question: Question, sentence: str) -> Item | None:
    """The one of "A or B?" that the sentence affirms; None if it names several or none."""
    # A remark in brackets offers no choice.
    if not (offered := _CHOICES.search(re.sub(r"\(.*?\)", "", question.main))):
        return None
    said, options = question.read(sentence.replace(offered[0], " ")), question.read(offered[0])
    named = [option for option in options.distinct if option in said]
    if len(options) > 1 and len(named) == 1 and not negates(sentence, said.having(named)):
        return named[0]
    return None
