"""How far a judge agrees with people, and where that is kept."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import FORMAT, read_document, write_document

# A person's label and the judge's.
_CELLS = ((True, True), (True, False), (False, True), (False, False))
_FIRST_TASK = "answer_correctness"
_DRAWS = 4000
_WEAK_KAPPA = 0.3


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    n: int
    accuracy: float
    # None where the people and the judge both gave one and the same label throughout.
    kappa: float | None
    kappa_interval: tuple[float, float] | None
    # Of the answers that people marked wrong, the share that the judge passed; and the reverse.
    false_pass_rate: float | None
    false_fail_rate: float | None

    def figures(self) -> dict[str, Any]:
        found = msgspec.structs.asdict(self)
        return {name: value for name, value in found.items() if name != "format"}

    def doubt(self) -> str | None:
        """Why the judge's scores should not be relied on, if they should not."""
        one_sided = self.false_pass_rate is None or self.false_fail_rate is None
        if one_sided or self.kappa is None or self.kappa_interval is None:
            return "The judge was calibrated on labels that are all alike, which shows nothing."
        low, high = self.kappa_interval
        answers = counted(self.n, "labelled answer")
        found = f"kappa {self.kappa:.2f} ({low:.2f} to {high:.2f}) on {answers}"
        if self.kappa < _WEAK_KAPPA:
            return f"The judge is little better than chance: {found}. Do not rely on its scores."
        if low <= 0:
            return f"There are too few labels to tell how good the judge is: {found}."
        return None


def measure_agreement(rows: Iterable[tuple[str, bool, bool]]) -> Calibration:
    """From one or more rows of a question, a person's label and the judge's."""
    by_question: dict[str, list[int]] = defaultdict(lambda: [0] * len(_CELLS))
    for question, label, judged in rows:
        by_question[question][_CELLS.index((label, judged))] += 1
    passed, missed, let_through, failed = map(sum, zip(*by_question.values(), strict=True))
    n = passed + missed + let_through + failed
    kappa = None if n in (passed, failed) else _kappa(passed, missed, let_through, failed)
    return Calibration(
        n=n,
        accuracy=(passed + failed) / n,
        kappa=kappa,
        kappa_interval=None if kappa is None else _interval(by_question.values(), kappa),
        false_pass_rate=let_through / (let_through + failed) if let_through + failed else None,
        false_fail_rate=missed / (passed + missed) if passed + missed else None,
    )


def _kappa(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Cohen's kappa of the table [[a, b], [c, d]], for numbers or for arrays of them."""
    return 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))


def _interval(tables: Iterable[list[int]], kappa: float) -> tuple[float, float]:
    """95%, by a Bayesian bootstrap over questions, since answers to one question err together.

    Half a row is added to each cell, so that a few rows in full agreement do not look certain.
    """
    alike = sorted(Counter(map(tuple, tables)).items())
    random = np.random.default_rng(0)
    weights = random.gamma([count for _, count in alike], size=(_DRAWS, len(alike)))
    cells = weights @ np.array([table for table, _ in alike])
    cells += random.gamma(0.5, size=cells.shape)
    low, high = np.quantile(_kappa(*cells.T), [0.025, 0.975])
    return min(float(low), kappa), max(float(high), kappa)


def _key(judge: Mapping[str, Any], task: str) -> str:
    # The local judge has one identity for all tasks. Correctness keeps the keys that it has had.
    named = {} if task == _FIRST_TASK else {"task": task}
    return f"calibrations/{digest(dict(judge) | named)[:32]}.json"


def save_calibration(
    store: Store, judge: Mapping[str, Any], calibration: Calibration, task: str = _FIRST_TASK
) -> None:
    write_document(store, _key(judge, task), calibration)


def load_calibration(
    store: Store, judge: Mapping[str, Any], task: str = _FIRST_TASK
) -> Calibration | None:
    return read_document(store, _key(judge, task), Calibration)
