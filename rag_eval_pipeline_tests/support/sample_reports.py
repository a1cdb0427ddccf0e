"""A report with something in every part, built by hand so that no model has to run."""

from datetime import UTC, datetime

from rag_eval_pipeline.records import Citation, Turn
from rag_eval_pipeline.reports import model
from rag_eval_pipeline.verdict.comparison import Comparison
from rag_eval_pipeline.verdict.gates import GateResult
from rag_eval_pipeline.verdict.pairs import MetricChange
from rag_eval_pipeline.verdict.summary import Latency, MetricSummary

COMMIT, BASELINE = "c0ffee" * 6 + "c0ff", "ba5e" * 10
# Family, whether higher is better, before and after.
METRICS = {
    "nDCG@10": ("retrieval", True, 0.8, 0.6),
    "citation_validity": ("grounding", True, 1.0, 0.5),
    "false_refusal": ("grounding", False, 0.1, 0.3),
    "bert_f1": ("similarity", True, 0.7, 0.71),
    "faithfulness": ("judged", True, 0.9, 0.4),
    "tone": ("judged", True, 3.0, 4.0),
    "latency_ms": ("speed", False, 400.0, 650.0),
}


def gate(verdict, metric="nDCG@10", **fields):
    usual = {"name": f"{metric} max_drop", "blocking": True, "message": "The gate's own words."}
    judged = {"against": BASELINE, "cases": 40, "value": 0.2, "margin": 0.02}
    return GateResult(metric=metric, verdict=verdict, **(usual | judged | fields))


def case(id_, text="How long is tea steeped?", ndcg=(1.0, 0.25)):
    scores = {name: model.CaseScore("scored", one[3], True) for name, one in METRICS.items()}
    scores["nDCG@10"] = model.CaseScore("scored", ndcg[1], ndcg[1] >= 0.5)
    scores["faithfulness"] = model.CaseScore(
        "scored", 0.4, False, f"No passage says so. {text}", {"unsupported": [f"Claim: {text}"]}
    )
    scores["citation_validity"].detail = {"faults": {"citation 2": "wrong text"}}
    before = {name: score.value for name, score in scores.items()} | {"nDCG@10": ndcg[0]}
    return model.CaseRow(
        id=id_,
        question=text,
        tags=(text,),
        expected=["tea", "pot"],
        returned=["cocoa", text, "tea"],
        rank=3,
        references=(f"Two minutes. {text}",),
        answer_origin="model-generated",
        answer=f"Tea is steeped for nine minutes. {text}",
        abstained=False,
        citations=(Citation("tea"), Citation("cocoa")),
        latency_ms=650.0,
        error=None,
        scores=scores,
        passed={"answer": False},
        cause="retrieved but ranked too low",
        before=model.EarlierRow(
            id=id_,
            returned=["tea", "pot", "cocoa"],
            rank=1,
            answer=f"Tea is steeped for two minutes. {text}",
            abstained=False,
            scores=before,
        ),
        excerpts=[
            model.Excerpt("tea", "steeped for two minutes", True, "Green tea is ", f". {text}"),
            model.Excerpt("cocoa", text, False),
        ],
        history=(Turn(text, "Green."),),
        without_history=model.WithoutHistory(answer=text, error=None, scores={"nDCG@10": 0.0}),
    )


def sample_report(text="How long is tea steeped?", cases=None, **changed):
    """`text` stands wherever users' text can. `changed` replaces fields of the summary."""
    metrics, changes = {}, {}
    for name, (family, higher, before, after) in METRICS.items():
        reach, delta = after / 10, after - before
        metrics[name] = MetricSummary(
            mean=after,
            median=after,
            interval=(after - reach, after + reach),
            scored=40,
            not_applicable=2,
            errors=0,
            passed=20,
            threshold=0.5,
            ceiling=None,
            layer="retrieval" if name.startswith("nDCG") else "answer",
            family=family,
            higher_is_better=higher,
        )
        changes[name] = MetricChange(
            before=before,
            after=after,
            delta=delta,
            interval=(delta - reach, delta + reach),
            cases=40,
            worse=12,
            better=3,
        )
    calibration = {"n": 200, "accuracy": 0.86, "kappa": 0.7, "kappa_interval": [0.6, 0.8]}
    comparison = Comparison(against=BASELINE, shared=40, removed=[text], metrics=changes)
    summary = {
        "verdict": "fail",
        "case_count": 42,
        "metrics": metrics,
        "gates": [
            gate("fail", failing_cases=[text]),
            gate("fail", "latency_ms", margin=100.0, value=250.0, blocking=False, message=text),
        ],
        "warnings": [text],
        "comparison": comparison,
        "anchor": comparison,
        "inherited": [text],
        "causes": {"retrieved but ranked too low": model.CauseCount(12, 9)},
        "tags": {text: model.TagSummary(9, 4, {"nDCG@10": model.TagFigure(0.4, 9, None, -0.3)})},
        "follow_ups": {"nDCG@10": model.FollowUpFigure(0.6, 0.2, 5)},
        "matched": {"bert_f1": 0.71},
        "mismatched": {"bert_f1": 0.43},
        "latency_ms": Latency(640, 910),
        "attempt": "20260102T030405000000Z-abcdef",
        "binding": "verified",
        "index": "unknown",
        "target": {"type": "http", "url": text},
        "models": {
            "faithfulness": {"provider": "ollama", "model": text, "calibration": calibration}
        },
        "usage": {"target": {"input_tokens": 12345}},
    }
    return model.SuiteReport(
        suite="drinks",
        commit_sha=COMMIT,
        commit_subject=text,
        timestamp=datetime(2026, 1, 2, 3, 4, tzinfo=UTC),
        summary=model.SuiteSummary(**(summary | changed)),
        cases=[case(text, text)] if cases is None else cases,
        titles={"tea": "Green tea", "cocoa": text},
    )
