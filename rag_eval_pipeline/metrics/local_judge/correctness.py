"""Draws a reference's points, and reads an answer against them: rules, words, then the model."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.metrics.answer_text import code_in, plain_text
from rag_eval_pipeline.metrics.local_judge.comparison import PointComparison, Role, Ruling
from rag_eval_pipeline.metrics.local_judge.content import IDENTIFIER, content_of, tokens_of
from rag_eval_pipeline.metrics.local_judge.figures import DATE_PARTS
from rag_eval_pipeline.metrics.local_judge.question import Question, Text
from rag_eval_pipeline.metrics.local_judge.rules import (
    Stance,
    by_amount,
    by_choice,
    by_polarity,
    deciding_sentence,
)
from rag_eval_pipeline.metrics.local_judge.statements import TO_THE_JUDGE, statements_of, yes_or_no
from rag_eval_pipeline.metrics.points import STATED, Correctness, Point, coverage_of
from rag_eval_pipeline.metrics.refusals import is_declining, reads_as_refusal
from rag_eval_pipeline.metrics.score_cache import Inferences
from rag_eval_pipeline.metrics.similarity import folded_tokens
from rag_eval_pipeline.models.batching import Pair

_AND = r"(?:and|&|und|et|y|sowie|och|и|और)"
_JOINED = re.compile(rf" {_AND} |[、和]")
_BETWEEN_ITEMS = re.compile(rf"[,;]? {_AND} |[,;] |[、，]|(?<=\w\w)和(?=\w\w)")
_BULLET = re.compile(r"\s*(?:[-*+•]|[0-9]{1,2}[.)])\s")
_A_RANGE = re.compile(r"\b(?:between|zwischen|entre)\b", re.IGNORECASE)
_LONGEST_ITEM = 3


@dataclass(frozen=True)
class Drawn:
    """A point, as it was drawn from a reference."""

    text: str
    """What the answer is compared with."""
    role: Role
    name: str = ""
    """What reports call it, if not `text`."""

    @property
    def is_main(self) -> bool:
        return self.role != "detail"


def draw_points(question: Question, reference: str) -> list[Drawn]:
    """A yes or a no with its grounds, else the items of a list, else the sentences."""
    plain = plain_text(reference) or reference.strip()
    statements = statements_of(reference)
    sentences = [plain_text(statement.text) for statement in statements] + code_in(reference)
    sentences = list(dict.fromkeys(text for text in sentences if question.read(text)))
    verdict, grounds = yes_or_no(plain)
    if verdict is not None:
        opening = plain[: len(plain) - len(grounds)].strip()
        rests = [rest for text in sentences if question.read(rest := yes_or_no(text)[1])]
        main = Drawn(" ".join([opening, *rests[:1]]), "main", opening.rstrip(",;:，"))
        return [main, *(Drawn(text, "detail") for text in rests if _tells(question, text))]
    if len(statements) <= 1 and len(sentences) <= 1:
        items = _items(question, _BETWEEN_ITEMS.split(plain)) if _JOINED.search(plain) else []
        return items or [Drawn(plain, "main")]
    bullets = [statement.text for statement in statements if _BULLET.match(statement.sentence)]
    if len(bullets) >= len(statements) - 1 and (items := _items(question, bullets)):
        return items
    # The first sentence may answer in the question's own words, by picking one of its choices.
    telling = [*sentences[:1], *(text for text in sentences[1:] if _tells(question, text))]
    telling = [text for text in telling if not text.endswith(":")] or telling or [plain]
    lead = _lead(question, telling)
    return [Drawn(text, "main" if text is lead else "detail") for text in telling]


def _tells(question: Question, sentence: str) -> bool:
    return bool(question.read(sentence).without(question.content))


def _items(question: Question, parts: list[str]) -> list[Drawn]:
    """Each part as a point, if they are short enough to be the items of a list."""
    keys = [question.read(part).without(question.content) for part in parts]
    is_list = len(parts) > 1 and all(0 < len(key) <= _LONGEST_ITEM for key in keys)
    # "30 days on Solo and 120 on Team" says more than its parts do.
    is_statement = any(key.figures and key.words for key in keys)
    has_date = any(figure.kind in DATE_PARTS[2:] for key in keys for figure in key.figures)
    if not is_list or is_statement or has_date or _A_RANGE.search(parts[0]):
        return []
    return [Drawn(part.strip(" .。"), "item") for part in parts]


def _lead(question: Question, sentences: list[str]) -> str:
    """The sentence that answers the question: the first, unless another plainly takes it up."""
    shares = [question.topic.share_in(question.read(text)) for text in sentences]
    is_fragment = len(question.read(sentences[0])) <= _LONGEST_ITEM and not shares[0]
    later = shares.index(max(shares))
    return sentences[later if not is_fragment and shares[later] >= shares[0] + 0.5 else 0]


Finding = Ruling | PointComparison | Stance

_ASKS_FOR_THE_TOP = re.compile(
    r"\bwhich\b[^?]{0,300}\bthe (?:most|least|best|worst|(?:high|low|larg|small|bigg|cheap)est)\b",
    re.IGNORECASE,
)
_OFFERS_A_CHOICE = re.compile(r"\b(?:or|vs|versus|which of)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Reading:
    """What has been found of each point of one reference, before the model is asked."""

    question: Question
    findings: Sequence[tuple[Drawn, Finding]]

    @property
    def pairs(self) -> list[Pair]:
        open_ = (finding for _, finding in self.findings if not isinstance(finding, Ruling))
        return [pair for finding in open_ for pair in finding.pairs]

    def verdict(self, inferences: Inferences) -> Correctness:
        rulings = [
            (drawn, finding if isinstance(finding, Ruling) else finding.ruling(inferences))
            for drawn, finding in self.findings
        ]
        points = tuple(
            Point(drawn.name or drawn.text, ruling.credit, self._weight(drawn))
            for drawn, ruling in rulings
        )
        deciding = (ruling for drawn, ruling in rulings if drawn.is_main or ruling.credit < 0)
        weakest = min(deciding, key=lambda ruling: (ruling.credit >= 0, ruling.chance))
        is_prose = any(not drawn.is_main for drawn, _ in rulings) and not rulings[0][0].name
        if is_prose and weakest.credit >= 0 and weakest.chance < STATED <= coverage_of(points):
            weakest = Ruling(coverage_of(points), 1, "The answer states most of the reference.")
        return Correctness(weakest.chance >= 0.5, weakest.chance, weakest.reason, points)

    def _weight(self, drawn: Drawn) -> float:
        """A sentence weighs as much as it tells, and the items of a list weigh the same."""
        if all(other.is_main for other, _ in self.findings):
            return 1
        key = self.question.read(drawn.text).without(self.question.content)
        return max(sum(map(key.weight, key.distinct)), 1)


def examine(
    question: Question, references: Sequence[str], answer: str, tolerance: float | None = None
) -> list[Reading]:
    """One reading for each reference."""
    given = [references] if isinstance(references, str) else references
    if not (given := [reference for reference in given if reference.strip()]):
        raise InputError(
            f"The question {excerpt(question.text)} has no reference answer to judge against.",
            "Give it one, or leave it out.",
        )
    texts = [*(statement.text for statement in statements_of(answer)), *code_in(answer)]
    said = conclusion = Text([text for text in texts if not TO_THE_JUDGE.search(text)], question)
    # To find the largest of several things an answer names them all, so only its verdict counts.
    if _ASKS_FOR_THE_TOP.search(question.text):
        top = deciding_sentence(question, said.sentences)
        conclusion = Text([top], question) if top else said
    readings = []
    for reference in given:
        points = draw_points(question, reference)
        settled, findings = _as_a_whole(question, reference, answer, said), []
        uses = Counter(
            item for drawn in points for item in question.read(drawn.name or drawn.text).distinct
        )
        shared = frozenset(item for item, count in uses.items() if count > 1)
        for drawn in points:
            text = conclusion if drawn.is_main else said
            comparison = PointComparison(
                question, reference, drawn.text, text, drawn.role, shared, tolerance
            )
            findings.append((drawn, settled or _examine(comparison)))
        readings.append(Reading(question, findings))
    return readings


def strongest(readings: Sequence[Reading]) -> Reading:
    """The reading that the rules and the words favour."""

    def strength(reading: Reading) -> float:
        verdict = reading.verdict({})
        return verdict.probability + verdict.coverage * (len(verdict.points) > 1) / 10

    return max(readings, key=strength) if len(readings) > 1 else readings[0]


def _as_a_whole(question: Question, reference: str, answer: str, said: Text) -> Ruling | None:
    """The cases in which no single point needs a look."""
    first, second = (plain_text(text).casefold().strip(" \n.") for text in (answer, reference))
    if first == second and answer.strip():
        return Ruling.of(True, f"The answer is the reference {excerpt(reference)}.")
    if is_declining(reference):
        if reads_as_refusal(answer):
            return Ruling.of(True, "The answer declines, as the reference does.")
        return Ruling.of(False, "The reference declines to answer, and the answer does not.")
    if not said.sentences:
        verb = "declines" if reads_as_refusal(answer) else "states nothing"
        return Ruling.of(False, f"The answer {verb}.")
    if folded_tokens(" ".join(said.sentences)) == folded_tokens(question.text):
        return Ruling.of(False, "The answer only repeats the question.")
    return None


def _examine(comparison: PointComparison) -> Finding:
    """The first rule that applies, or else the evidence to weigh."""
    if comparison.role == "main":
        found = by_amount(comparison) or by_choice(comparison) or by_polarity(comparison)
        if found := found or _by_topic(comparison):
            return found
    if conflict := comparison.conflict:
        return Ruling.other(conflict[0].written, conflict[1].written)
    return (comparison.is_main and _by_exact_terms(comparison)) or comparison


def _by_topic(comparison: PointComparison) -> Ruling | None:
    question, point, answer = comparison.question, comparison.point, comparison.answer
    if not comparison.key:  # Such as "The Who", "A" or "+".
        wanted = [token.casefold() for token in tokens_of(point)] or [point]
        text = " ".join(answer.sentences)
        words = tokens_of(text) if tokens_of(point) else text.rstrip(".").split()
        held = f" {' '.join(wanted)} " in f" {' '.join(words).casefold()} "
        return Ruling.of(held, f"The answer {'holds' if held else 'lacks'} {excerpt(point)}.")
    picks = _OFFERS_A_CHOICE.search(question.text) or comparison.key.share_in(question.content)
    if not (answer.whole.without(question.content) or question.asks_yes_or_no or picks):
        return Ruling.of(False, "The answer adds nothing to the question.")
    return None


def _by_exact_terms(comparison: PointComparison) -> Ruling | None:
    """A main point is not stated without its identifiers, or without the figure asked for."""
    lacking, figures = comparison.lacking_exactly, comparison.key.figures
    names = [item for item in lacking if item.kind == IDENTIFIER or comparison.role == "item"]
    has_no_figure = figures and len(comparison.missing.figures) == len(figures)
    if has_no_figure and comparison.question.asks_for_a_figure:
        names += figures
    if not names:
        return None
    ruling = Ruling.of(False, f"The answer lacks {names[0].written}.")
    return replace(ruling, credit=comparison.features["recall"] * STATED * 0.8)


def plain_verdict(question: str, references: Sequence[str], answer: str) -> bool | None:
    """True if the answer holds a reference's points, False if it conflicts with all, else None."""
    readings = [reading.findings for reading in examine(Question(question), references, answer)]
    uncontradicted = [
        findings
        for findings in readings
        if not any(isinstance(found, Ruling) and found.credit < 0 for _, found in findings)
    ]
    if not uncontradicted:
        return False
    held = (all(_holds(f) for point, f in findings if point.is_main) for findings in uncontradicted)
    return any(held) or None


def _holds(finding: Finding) -> bool:
    if isinstance(finding, PointComparison):
        return finding.features["recall"] == 1 and not finding.opposed
    return isinstance(finding, Ruling) and finding.credit == 1


def mentions_answer(question: str, references: Sequence[str], texts: Sequence[str]) -> bool:
    """Whether the texts hold any of what a reference adds to the question.

    A bare yes or no adds nothing to look for, and so counts as mentioned.
    """
    asked = content_of(question)
    keys = [content_of(yes_or_no(text)[1]).without(asked) for text in references if text.strip()]
    found = (key.share_in(content_of(text)) for text in texts for key in keys)
    return not keys or not all(keys) or any(found)
