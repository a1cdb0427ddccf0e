"""A language model as the judge of points."""

import json

import pytest

from rag_eval_pipeline.metrics.assessors import ModelAssessor
from rag_eval_pipeline.metrics.base import Exhibit, Passage, ScoringContext, Trial
from rag_eval_pipeline.metrics.model_judge import ModelJudge
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Case, Reply, Turn
from rag_eval_pipeline_tests.support.language_models import WRONG, open_model, scripted

CASE = Case("c", "When is the pool open?", ("From seven to nine, and never on Mondays.",))
POINTS = ["It opens at seven.", "It closes at nine.", "It is shut on Mondays.", "It is heated."]


def checked(when, stated, contradicted=()):
    reply = {"reason": "So.", "stated": stated, "contradicted": contradicted, "correct": True}
    return {"task": "answer_coverage", "when": when, "reply": reply}


SCRIPT = scripted(
    {"task": "draw_points", "when": "Mondays", "reply": {"points": POINTS}},
    {"task": "draw_points", "reply": {"points": [" "]}},
    checked("omits", [1, 2, 3]),
    checked("twists", [1, 2, 3], [4]),
    checked("strays", [5]),
    {"task": "answer_correctness", "reply": WRONG},
)


def measure(model, metric, *answers, case=CASE):
    context = ScoringContext(judge=lambda: ModelJudge(model, one_reading=True))
    return make_metric(metric).measure([Trial(case, Reply(text)) for text in answers], context)


def test_points_are_drawn_once_and_an_answer_costs_one_call_for_both_metrics(tmp_path):
    model = open_model(tmp_path, SCRIPT)
    omits, twists = measure(model, "answer_coverage", "omits", "twists")
    assert (omits.value, twists.value) == (3 / 4, 2.5 / 4)
    assert omits.note.endswith("Missed: 'It is heated.'")
    assert [one.value for one in measure(model, "answer_correctness", "omits", "twists")] == [1, 0]
    tasks = [request.task for request in model.provider.requests]
    assert tasks == ["draw_points", "answer_coverage", "answer_coverage"]
    shown = json.loads(model.provider.requests[1].messages[0][1])
    assert shown["references"] == [dict(zip("1234", POINTS, strict=True))]

    next_commit = open_model(tmp_path, SCRIPT)
    measure(next_commit, "answer_coverage", "omits", "omits again")
    assert [request.task for request in next_commit.provider.requests] == ["answer_coverage"]


@pytest.mark.parametrize(
    ("answer", "case", "why"),
    [("strays", CASE, "no point 5"), ("omits", Case("c", "?", ("Seven",)), "lists no point")],
)
def test_a_reply_that_does_not_fit_the_points_is_an_error(tmp_path, answer, case, why):
    (found,) = measure(open_model(tmp_path, SCRIPT), "answer_coverage", answer, case=case)
    assert found.status == "error" and why in found.note


def test_a_teams_own_prompt_still_judges_correctness(tmp_path):
    (tmp_path / "strict.txt").write_text("Be strict.")
    model = open_model(tmp_path, SCRIPT | {"prompts": {"answer_correctness": "strict.txt"}})
    assert measure(model, "answer_correctness", "omits")[0].value == 0


def test_requests_keep_the_keys_that_their_recordings_are_filed_under(tmp_path):
    model = open_model(tmp_path, scripted({"reply": {"points": ["Six."]}}))
    history, passage = (Turn("Is there a pool?", "Yes."),), "It opens at six."
    exhibit = Exhibit("When?", history, "At six.", ("Six.",), (passage,), rubric="Be brief.")
    released = {
        "answer_correctness": "c96c1432",
        "answer_coverage": "e18b55e7",
        "faithfulness": "b2c17bf4",
        "answer_relevance": "988271fa",
        "context_relevance": "14a2ff5a",
        "rubric": "81bc56df",
    }
    for task in released:
        ModelJudge(model).assess(task, [exhibit])
    ModelAssessor(model).assess([Passage("When?", passage, history)])
    keys = {request.task: model.key(request)[:8] for request in model.provider.requests}
    assert keys == released | {"draw_points": "b5ce32e6", "assess_passage": "73a8e73c"}
