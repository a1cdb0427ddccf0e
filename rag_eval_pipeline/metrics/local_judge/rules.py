"""Rules that settle a main point by what the answer concludes: a figure, a yes or no, a choice."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rag_eval_pipeline.metrics.local_judge.comparison import PointComparison, Ruling
from rag_eval_pipeline.metrics.local_judge.content import Item
from rag_eval_pipeline.metrics.local_judge.figures import DATE_PARTS, Figure
from rag_eval_pipeline.metrics.local_judge.question import Question
from rag_eval_pipeline.metrics.local_judge.statements import direction_of, negates, yes_or_no
from rag_eval_pipeline.metrics.score_cache import Inferences
from rag_eval_pipeline.models.batching import Pair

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


_ASKED_SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9}
_ASKED_SCALE = re.compile(rf"\bin (?:\S+ ){{0,2}}?({'|'.join(_ASKED_SCALES)})s?\b", re.IGNORECASE)
_ASKS_FOR_A_COUNT = re.compile(r"\bhow (?:many|much)\b", re.IGNORECASE)
_PLACES = {"one": 1, "two": 2, "three": 3, "1": 1, "2": 2, "3": 3}
_ASKED_PLACES = re.compile(rf"\b({'|'.join(_PLACES)}) decimal", re.IGNORECASE)
# Rounding on the way moves the last digits of a result.
_SLIP = 0.0025
# An answer may round more than the reference does, if it stays this close.
_COARSER = 0.02


def by_amount(comparison: PointComparison) -> Ruling | None:
    """None unless the point is one quantity, and the answer concludes with a figure."""
    figures, question = comparison.key.figures, comparison.question
    if len(figures) != 1 or question.asks_yes_or_no:
        return None
    if (wanted := figures[0]).kind in DATE_PARTS:
        # 1616 looks like a year, until the question asks for millions.
        counts = _ASKS_FOR_A_COUNT.search(question.text) or _ASKED_SCALE.search(question.text)
        if wanted.kind != "year" or comparison.key.words or not counts:
            return None
        wanted = replace(wanted, kind="number", margin=0.5)
    is_point = not comparison.key.words or question.asks_for_a_figure
    return _Amounts(comparison, wanted).ruling() if is_point else None


@dataclass(frozen=True)
class _Amounts:
    comparison: PointComparison
    wanted: Figure

    def ruling(self) -> Ruling | None:
        comparison, wanted = self.comparison, self.wanted
        given = [
            (figure, text)
            for text in concluding(
                comparison.question, comparison.answer.sentences, lambda text: any(self._in(text))
            )
            for figure in self._in(text)
        ]
        if not given:
            return None
        if (match := next((found for found in given if self._states(*found)), None)) is None:
            other = min((figure for figure, _ in given), key=lambda f: f.kind != wanted.kind)
            return Ruling.other(wanted.written, other.written, other.kind == wanted.kind)
        figure, sentence = match
        if direction_of(comparison.point) * direction_of(sentence) < 0:
            return Ruling.against(f"The answer has {figure.written} going the other way.")
        # With a negation on one side, the figure alone does not decide.
        if negates(sentence, comparison.key.having([figure])) or comparison.opposed:
            return None
        reason = f"The answer gives {figure.written}, and the reference {wanted.written}."
        return Ruling.of(True, reason)

    def _in(self, sentence: str) -> Iterator[Figure]:
        """The figures of the sentence that could be the answer."""
        question = self.comparison.question
        for figure in results_in(question, sentence):
            is_rival = self.wanted.rivals(figure) and figure not in question.content.figures
            if is_rival or self._states(figure, sentence):
                yield figure

    def _states(self, figure: Figure, sentence: str) -> bool:
        wanted, question = self._with_margin, self.comparison.question.text
        if wanted.value * figure.value < 0:
            # "A loss of 5" is -5, and an outflow may be written with either sign.
            words = sentence if figure.value > 0 else f"{question} {self.comparison.point}"
            if direction_of(words) != -1:
                return False
            figure = replace(figure, value=-figure.value)
        may_round = not _ASKED_PLACES.search(question)
        return any(
            wanted.agrees(scaled) or (may_round and _is_coarser(scaled, wanted))
            for scaled in self._scalings(figure)
        )

    @cached_property
    def _with_margin(self) -> Figure:
        wanted, question = self.wanted, self.comparison.question.text
        margin = wanted.margin
        # A spreadsheet saves 0.80 as 0.8, but the question still says how many places count.
        if places := _ASKED_PLACES.search(question):
            margin = min(margin, wanted.scale * 0.5 / 10 ** _PLACES[places[1].lower()])
        tolerance = self.comparison.tolerance
        if tolerance is None:
            is_calculated = wanted.value % 1 and is_worked(self.comparison.answer.sentences)
            tolerance = _SLIP if is_calculated else 0
        return replace(wanted, margin=margin).within(tolerance)

    def _scalings(self, figure: Figure) -> list[Figure]:
        """The figure as written, and in the thousands or millions that the question asks for."""
        named = _ASKED_SCALE.search(self.comparison.question.text)
        asked = _ASKED_SCALES[named[1].lower()] if named else None
        factors = [] if asked and figure.kind == "percent" != self.wanted.kind else [1.0]
        if self.wanted.scale == 1 and asked:
            factors.append(1 / asked)
        elif figure.scale == 1 and asked == self.wanted.scale:
            factors.append(asked)
        return [replace(figure, value=figure.value * f, margin=figure.margin * f) for f in factors]


def _is_coarser(figure: Figure, wanted: Figure) -> bool:
    """Whether it is the wanted figure, rounded: $1.6 billion for $1,577 million."""
    rounded = figure.scale > wanted.scale or figure.margin > wanted.margin > 0
    near = replace(wanted, margin=abs(wanted.value) * _COARSER).agrees(figure)
    return rounded and near and figure.agrees(wanted)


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


def by_polarity(comparison: PointComparison) -> Ruling | Stance | None:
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


def by_choice(comparison: PointComparison) -> Ruling | None:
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
