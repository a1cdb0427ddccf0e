"""The judge's mean, corrected by a random sample of answers that people have marked.

This is prediction-powered inference, stratified by the judge's verdict. The sample gives the share
of passed answers that are right, and the same for failed ones. These shares weigh the unmarked
answers, and the interval is that of the two beta-binomial counts with Jeffreys' prior. A skipped
answer counts as wrong for the interval's low end, and as right for its high end.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec

from rag_eval_pipeline.inputs.label_file import wording_of
from rag_eval_pipeline.metrics.calibration import Calibration, measure_agreement
from rag_eval_pipeline.metrics.judged import JUDGED
from rag_eval_pipeline.records import Case, Score, digest
from rag_eval_pipeline.verdict.statistics import CONFIDENCE

# How many cases `rag-eval review` asks for, and the fewest that are worth a figure.
SAMPLE_SIZE, SMALLEST_SAMPLE = 30, 10
# The sample may have one unmarked answer among so many.
_ONE_GAP_IN = 10


class CorrectedMean(msgspec.Struct, kw_only=True):
    """The share of these cases' answers that people would mark correct."""

    mean: float
    # At 95%. It is about these cases, so it closes once every answer is marked.
    interval: tuple[float, float]
    # The judge's own mean.
    judged: float
    cases: int
    # How many marked answers the random sample has, and how far the judge agrees on them.
    sample: int
    calibration: Calibration


@dataclass(frozen=True)
class Marks:
    """Whether one answer is correct. None where there is no verdict."""

    judge: bool | None
    person: bool | None

    @classmethod
    def of(cls, score: Score) -> "Marks":
        """For the case's first reply, which is the one that a reviewer is shown."""
        first = bool(score.samples[0]) if score.samples else None
        if JUDGED not in score.detail:
            return cls(first, None)
        return cls(None if score.detail[JUDGED] is None else bool(score.detail[JUDGED]), first)


def in_sample_order(cases: Iterable[Case]) -> list[Case]:
    """A shuffle that depends on no answer or score, and is the same at every commit."""
    return sorted(cases, key=lambda case: digest(["sample", wording_of(case), case.id]))


def corrected_mean(cases: Sequence[Case], scores: Sequence[Score]) -> CorrectedMean | None:
    """None without a large enough sample. `scores` are one metric's, for `cases`."""
    if not any(JUDGED in score.detail for score in scores):
        return None
    marks = {score.case_id: Marks.of(score) for score in scores if score.samples}
    return correct([marks[case.id] for case in in_sample_order(cases) if case.id in marks])


def correct(answers: Sequence[Marks]) -> CorrectedMean | None:
    """`answers` are in random order. The sample is the longest start that is nearly all marked.

    Answers marked further on were picked for being doubtful, so they say nothing of the others.
    """
    size, total = _sample_size(answers), len(answers)
    sample = [answer for answer in answers[:size] if answer.person is not None]
    judged = [answer.judge for answer in answers if answer.judge is not None]
    both = [(answer.person is True, answer.judge) for answer in sample if answer.judge is not None]
    if not both or len(sample) < min(SMALLEST_SAMPLE, total):
        return None
    # A skipped answer may have been a hard one, so each end of the interval assumes the worst.
    low, _, _ = _correct_answers(answers, size, gaps=False)
    _, _, high = _correct_answers(answers, size, gaps=True)
    _, expected, _ = _correct_answers(answers, size, gaps=None)
    known = Counter(answer.person for answer in answers)
    low, expected, high = (
        min(max(count, known[True]), total - known[False]) / total
        for count in (low, expected, high)
    )
    return CorrectedMean(
        mean=expected,
        interval=(min(low, expected), max(high, expected)),
        judged=sum(judged) / len(judged),
        cases=total,
        sample=len(sample),
        calibration=measure_agreement((str(at), *pair) for at, pair in enumerate(both)),
    )


def _sample_size(answers: Sequence[Marks]) -> int:
    size = gaps = 0
    for count, answer in enumerate(answers, 1):
        if answer.person is None:
            gaps += 1
        elif gaps * _ONE_GAP_IN <= count:
            size = count
    return size


def _correct_answers(
    answers: Sequence[Marks], size: int, gaps: bool | None
) -> tuple[float, float, float]:
    """How many are correct: the interval's low end, the estimate, and the high end.

    The sample's unmarked answers count as `gaps`; with None, as the judge says.
    """
    import numpy as np
    from scipy import signal, stats

    seen: Counter[tuple[bool | None, bool]] = Counter()
    for answer in answers[:size]:
        stand_in = answer.judge if gaps is None else gaps
        seen[answer.judge, bool(stand_in if answer.person is None else answer.person)] += 1
    certain = sum(count for (_, right), count in seen.items() if right)
    expected, chances = float(certain), np.ones(1)
    for verdict, unseen in Counter(answer.judge for answer in answers[size:]).items():
        right, wrong = seen[verdict, True], seen[verdict, False]
        expected += unseen * (right / (right + wrong) if right + wrong else bool(verdict))
        # Half an answer each way (Jeffreys), so that full agreement does not look certain.
        own = stats.betabinom.pmf(np.arange(unseen + 1), unseen, right + 0.5, wrong + 0.5)
        chances = signal.convolve(chances, own)
    tail = (1 - CONFIDENCE) / 2
    low, high = certain + np.searchsorted(np.cumsum(chances), [tail, 1 - tail])
    return float(low), expected, float(high)
