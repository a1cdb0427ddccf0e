"""Questions whose answer is one figure, compared as a person would compare it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from rag_eval_pipeline.metrics.local_judge.comparison import Comparison, Ruling
from rag_eval_pipeline.metrics.local_judge.conclusion import concluding, is_worked, results_in
from rag_eval_pipeline.metrics.local_judge.figures import DATE_PARTS, Figure
from rag_eval_pipeline.metrics.local_judge.statements import direction_of, negates

_SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9}
_ASKED_SCALE = re.compile(rf"\bin (?:\S+ ){{0,2}}?({'|'.join(_SCALES)})s?\b", re.IGNORECASE)
_ASKS_FOR_A_COUNT = re.compile(r"\bhow (?:many|much)\b", re.IGNORECASE)
_PLACES = {"one": 1, "two": 2, "three": 3, "1": 1, "2": 2, "3": 3}
_ASKED_PLACES = re.compile(rf"\b({'|'.join(_PLACES)}) decimal", re.IGNORECASE)
# Rounding on the way moves the last digits of a result.
_SLIP = 0.0025
# An answer may round more than the reference does, if it stays this close.
_COARSER = 0.02


def by_amount(comparison: Comparison) -> Ruling | None:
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
    comparison: Comparison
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
        asked = _SCALES[named[1].lower()] if named else None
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
