"""Fits the local judge's weights on half of the questions, and writes them into the package.

    python -m benchmarks.judge_weights [--only correctness|faithfulness] [--store FOLDER]

The fitted half is the questions whose SHA-256 begins with an even byte. The bars are set by the
package's weights, so run it twice after a change. The weights come from these sets, and no other:

- Phrase references: EVOUNA, five systems' answers to Natural Questions, labelled by Wang et al.
  2023 (Apache-2.0).
- Sentence references: the same, with one system's right answer as the reference for the others.
  Its labels were given against the short reference.
- Claims: RAGTruth's question answering part, labelled by Niu et al. 2024, as packaged in
  vectara/FaithJudge (MIT; passages non-commercial).
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks import judge_data as data
from rag_eval_pipeline.metrics.local_judge import faithfulness
from rag_eval_pipeline.metrics.local_judge.comparison import PointComparison
from rag_eval_pipeline.metrics.local_judge.correctness import examine, strongest
from rag_eval_pipeline.metrics.local_judge.faithfulness import claims_of
from rag_eval_pipeline.metrics.local_judge.question import Question
from rag_eval_pipeline.metrics.local_judge.weights import FILE, WEIGHTS
from rag_eval_pipeline.metrics.score_cache import infer
from rag_eval_pipeline.models.entailment import DEFAULT_ENTAILMENT_MODEL
from rag_eval_pipeline.models.hub import pin
from rag_eval_pipeline.progress import SILENT
from rag_eval_pipeline.store.folder import FolderStore

# The shares of sound claims, and of faithful answers, that the two bars fail.
CLAIMS_FAILED, ANSWERS_FAILED = 0.25, 0.2


def regression(features, labels, standardised=False, **options) -> dict[str, float]:
    names = list(features[0])
    table = np.array([[row[name] for name in names] for row in features])
    spread = table.std(axis=0) if standardised else 1
    fitted = LogisticRegression(max_iter=1000, **options).fit(table / spread, labels)
    values = [*fitted.intercept_, *fitted.coef_[0] / spread]
    return {name: round(float(v), 2) for name, v in zip(["bias", *names], values, strict=True)}


def fit_correctness(rows, kind, read) -> dict[str, dict[str, float]]:
    """The package's weights choose among a row's references, and which rows the model reads."""
    weighed = []
    for row in rows:
        findings = strongest(examine(Question(row.question), *row.row[1:])).findings
        main = [finding for point, finding in findings if point.is_main]
        if len(main) == 1 and isinstance(main[0], PointComparison) and main[0].kind == kind:
            weighed.append((main[0], row.good))
    open_ = [(found, good) for found, good in weighed if found.is_open]
    inferences = read(pair for found, _ in open_ for pair in found.pairs)
    return {
        "lexical": regression([found.features for found, _ in weighed], [g for _, g in weighed]),
        "combined": regression(
            [found.all_features(inferences[found.pairs[0]]) for found, _ in open_],
            [good for _, good in open_],
        ),
    }


def fit_faithfulness(rows, read) -> tuple[dict[str, float], dict[str, float]]:
    """A claim is sound if no span that people marked touches its sentence."""

    def is_sound(row, claim) -> bool:
        start = row.row[1].index(claim.sentence)
        return not any(a < start + len(claim.sentence) and start < b for a, b in row.invented)

    answers = [(row, claims_of(Question(row.question), *row.row[1:])) for row in rows]
    claims = [(claim, is_sound(row, claim)) for row, found in answers for claim in found]
    inferences = read(faithfulness.pairs_to_read([claim for claim, _ in claims]))
    open_ = [(claim, sound) for claim, sound in claims if faithfulness.is_open(claim)]
    features = [faithfulness.all_features(claim, inferences[claim.pair]) for claim, _ in open_]
    # Strong regularisation spreads the weight over like features, which carries to other languages.
    fitted = regression(features, [s for _, s in open_], True, C=0.03, class_weight="balanced")
    support = partial(faithfulness.support, inferences=inferences)
    sound = [support(claim) for claim, is_right in claims if is_right]
    long = [list(map(support, found)) for row, found in answers if row.good and len(found) > 2]
    weakest = list(map(faithfulness.weakest, long))
    bars = {"one": np.quantile(sound, CLAIMS_FAILED), "many": np.quantile(weakest, ANSWERS_FAILED)}
    return fitted, {name: round(float(bar), 2) for name, bar in bars.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", type=Path, help="keeps the model's readings between runs")
    parser.add_argument("--only", choices=("correctness", "faithfulness"))
    given = parser.parse_args()
    store = FolderStore(given.store) if given.store else None
    read = partial(infer, model=pin(DEFAULT_ENTAILMENT_MODEL), store=store, progress=SILENT)
    fitted = {}
    if given.only != "faithfulness":
        for kind, rows in (("phrase", data.evouna()), ("sentence", data.evouna_sentences())):
            found = fit_correctness(data.half(rows, fitted=True), kind, read)
            fitted |= {f"{kind}, {name}": weights for name, weights in found.items()}
    if given.only != "correctness":
        rows = data.half(data.ragtruth(), fitted=True)
        fitted["claim"], fitted["bars"] = fit_faithfulness(rows, read)
    FILE.write_text(json.dumps(WEIGHTS | fitted, indent=2) + "\n")


if __name__ == "__main__":
    main()
