"""The terminal, the comment and the page lead with the same plain words."""

import html
import re

from rag_eval_pipeline_tests.support.projects import CASES


def screens(finished):
    page = re.sub(r"<script.*?</script>", "", finished.report("report.html"), flags=re.S)
    texts = finished.stderr, finished.report("report.md").partition("## Retrieval by case")[0], page
    return [" ".join(html.unescape(text).split()) for text in texts]


def test_a_failure_says_what_happened_names_questions_and_says_what_to_do(project, repository):
    cases = [{"question": case["question"], "relevant": case["relevant"]} for case in CASES]
    project.write("cases.jsonl", cases)
    gates = [{"metric": "Hit@1", "max_worse": 0}]
    target = {"type": "file", "path": "replies.jsonl"}
    project.configure(target=target, metrics=["Hit@1"], gates=gates, unlabelled="count")
    for first in (cases[0]["relevant"], cases[1]["relevant"]):
        found = [first, *(case["relevant"] for case in cases[1:])]
        rows = zip(cases, found, strict=True)
        project.write("replies.jsonl", [{"question": c["question"], "sources": s} for c, s in rows])
        repository.git("add", "-A")
        commit = repository.commit()
        finished = project.run()
    (gate,) = finished.suite["gates"]
    (case_id,) = gate["failing_cases"]
    assert f"'{case_id}'" in gate["message"]
    for screen in screens(finished):
        said = ["Retrieval got worse", f"rag-eval baseline accept {commit[:10]}"]
        places = [screen.index(words) for words in (*said, f"“{cases[0]['question']}”")]
        assert places == sorted(places)
        assert f"'{case_id}'" not in screen and "Notice" not in screen
