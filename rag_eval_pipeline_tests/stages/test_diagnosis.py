import json

import pytest

from rag_eval_pipeline import evaluate
from rag_eval_pipeline_tests.support.projects import DOCUMENTS

ANSWER = "two minutes"
GOOD = {"answer": ANSWER, "sources": ["tea"]}
SCENES = {
    None: ({}, GOOD),
    "target error": ({}, {"error": "HTTP 500"}),
    "not in the corpus": ({"relevant": ["gone"]}, GOOD),
    "not retrieved": ({}, GOOD | {"sources": ["coffee", "cocoa"]}),
    "retrieved but ranked too low": ({}, GOOD | {"sources": ["coffee", "tea"]}),
    "evidence there but refused": ({}, GOOD | {"answer": "I don't know. Two minutes?"}),
    "evidence there but answered wrongly": ({}, GOOD | {"answer": "an hour"}),
    "should have refused": ({"answerable": False, "answers": [], "relevant": []}, GOOD),
    "bad citation": ({}, GOOD | {"citations": [{"document_id": "tea", "quote": "an hour"}]}),
}


def run_scenes(project, commit, replies, *flags):
    case = {"question": "How long?", "relevant": ["tea"], "answers": [ANSWER], "tags": ["tea"]}
    cases = [case | {"id": str(cause)} | labels for cause, (labels, _) in SCENES.items()]
    cases[0] |= {"relevant": ["tea", "coffee", "cocoa"], "filters": {"doctype": "guide"}}
    project.write("cases.jsonl", cases)
    project.write("corpus.jsonl", DOCUMENTS)
    project.write("replies.jsonl", [{"id": str(cause)} | reply for cause, reply in replies.items()])
    metrics = ["Hit@1", "exact_match", "abstention", "citation_validity"]
    project.configure(
        target={"type": "file", "path": "replies.jsonl"}, metrics=metrics, max_errors=1
    )
    return project.run("--commit", commit, *flags)


def test_every_failed_case_gets_its_cause_and_causes_are_set_against_the_baseline(project):
    run_scenes(project, "aaaa", dict.fromkeys(SCENES, GOOD))
    replies = {cause: reply for cause, (_, reply) in SCENES.items()}
    finished = run_scenes(project, "bbbb", replies, "--baseline", "aaaa")
    assert [row["cause"] for row in finished.report()["cases"]] == list(SCENES)
    unchanged = ("not in the corpus", "should have refused")
    assert finished.suite["causes"] == {
        cause: {"cases": 1, "change": int(cause not in unchanged)} for cause in SCENES if cause
    }
    tea, guides = finished.suite["tags"]["tea"], finished.suite["tags"]["doctype: guide"]
    assert (tea["cases"], tea["failed"], guides["cases"], guides["failed"]) == (9, 8, 1, 0)
    assert (tea["metrics"]["Hit@1"]["mean"], tea["metrics"]["Hit@1"]["scored"]) == (4 / 7, 7)
    assert "1 bad citation (+1)" in finished.stderr


def test_a_low_rank_is_not_blamed_where_the_best_order_would_fail_too():
    cases = [
        {"id": "half", "question": "?", "relevant": ["a", "b"]},
        {"id": "whole", "question": "?", "relevant": ["a"]},
    ]
    report = evaluate(cases, lambda question: {"sources": ["x", "y", "a"]}, metrics=["Recall@2"])
    assert [row.cause for row in report.cases] == ["not retrieved", "retrieved but ranked too low"]


def test_a_refusal_in_words_scores_0_however_like_the_reference_it_is(project):
    project.write(
        "cases.jsonl", [{"id": "q", "question": "?", "answers": ["I don't know the way"]}]
    )
    project.write("replies.jsonl", [{"id": "q", "answer": "I don't know."}])
    suite = {
        "corpus": None,
        "target": {"type": "file", "path": "replies.jsonl"},
        "metrics": ["token_f1"],
    }
    assert project.configure(**suite).run().mean("token_f1") == 0
    assert project.configure(**suite, refusal_phrases=[]).run().mean("token_f1") > 0.5


POOL = [{"id": "pool", "text": "The town council runs the pool, which opens at seven."}]
GYM = [{"id": "pool", "text": "Towels are sold at the desk."}]
UNSHOWN, NOT_SHOWN = {"in_prompt": False}, "retrieved but not in the prompt"


@pytest.mark.parametrize(
    ("labels", "answer", "sources", "cause"),
    [
        ({}, "The municipality.", POOL, "unlike the reference"),
        ({"answers": ["Seven"]}, "Nine", POOL, "evidence there but answered wrongly"),
        ({"answers": ["Seven", "Dawn"]}, "Nine", POOL, "unlike the reference"),
        ({}, "A hotel.", GYM, "answer not in the returned text"),
        ({}, "I don't know.", GYM, "answer not in the returned text"),
        ({}, "I don't know.", POOL, "evidence there but refused"),
        ({}, "I don't know.", ["pool"], "evidence there but refused"),
        ({"required_evidence": ["council runs"]}, "I don't know.", GYM, "not retrieved"),
        ({"required_evidence": ["Towels"]}, "I don't know.", GYM, "evidence there but refused"),
        ({}, "I don't know.", [*GYM, POOL[0] | UNSHOWN], NOT_SHOWN),
        ({}, "I don't know.", [*POOL, GYM[0] | UNSHOWN], "evidence there but refused"),
        ({}, "I don't know.", [{"id": "pool"} | UNSHOWN], NOT_SHOWN),
        ({"required_evidence": ["Towels"]}, "A hotel.", [*POOL, GYM[0] | UNSHOWN], NOT_SHOWN),
    ],
)
def test_the_cause_says_only_what_is_known(labels, answer, sources, cause):
    case = {"question": "Who runs it?", "relevant": ["pool"], "answers": ["The town council"]}
    reply = {"answer": answer, "sources": sources}
    report = evaluate([case | labels], lambda question: reply, metrics=["Hit@1", "token_f1"])
    assert report.cases[0].cause == cause


def test_an_unfaithful_answer_has_a_cause_of_its_own():
    claims = {"claims": [{"claim": "It is free.", "supported": False}]}
    judge = {"provider": "scripted", "replies": [{"reply": json.dumps(claims)}]}
    case = {"question": "Who runs it?", "answers": ["The council"]}
    reply = {"answer": "The council, free.", "sources": POOL}
    report = evaluate([case], lambda _: reply, metrics=["token_f1", "faithfulness"], judge=judge)
    assert report.cases[0].cause == "not supported by the sources"


def test_faithfulness_is_judged_on_what_the_model_saw():
    def verdict(supported):
        return json.dumps({"claims": [{"claim": "It opens at seven.", "supported": supported}]})

    replies = [{"when": "town council", "reply": verdict(True)}, {"reply": verdict(False)}]
    judge = {"provider": "scripted", "replies": replies}
    for shown in (True, False):
        reply = {"answer": "At seven.", "sources": [*GYM, POOL[0] | {"in_prompt": shown}]}
        report = evaluate(
            [{"question": "When?"}], lambda _, r=reply: r, metrics=["faithfulness"], judge=judge
        )
        assert report.cases[0].scores["faithfulness"].value == shown


def test_a_right_answer_in_more_words_is_not_called_wrong():
    answers = {
        "Range?": "An e-bike battery has a range of 60 km.",
        "Reach?": "An e-bike battery has a range of 160 km.",
    }
    cases = [{"question": question, "answers": ["60 km."]} for question in answers]
    wrong = "evidence there but answered wrongly"
    report = evaluate(cases, answers.__getitem__, metrics=["token_f1"])
    assert [row.cause for row in report.cases] == ["wordier than the reference", wrong]

    verdicts = [
        {"when": when, "reply": json.dumps({"reason": "The range.", "correct": correct})}
        for when, correct in (("Range?", True), ("Reach?", False))
    ]
    judge = {"provider": "scripted", "replies": verdicts}
    metrics = ["token_f1", "answer_correctness"]
    report = evaluate(cases, answers.__getitem__, metrics=metrics, judge=judge)
    assert [(row.result, row.cause) for row in report.cases] == [("pass", None), ("fail", wrong)]
