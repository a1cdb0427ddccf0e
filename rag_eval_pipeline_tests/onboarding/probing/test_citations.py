"""Which text is the answer, which list was retrieved, and what the answer cites."""

from pathlib import Path

import pytest
import yaml

from rag_eval_pipeline_tests.support.live_targets import ask_one
from rag_eval_pipeline_tests.support.rag_service import RagService, Raw, events

SERVERS = Path(__file__).with_name("servers")
POOL, GYM, SEVEN = "https://club.example/pool", "https://club.example/gym", "At seven."
CASES = [{"question": "When does the pool open?", "relevant": [POOL]}]


def target_from_init(project, service, cases):
    project.write("cases.jsonl", cases)
    finished = project.rag_eval("init", "--url", service.url)
    assert finished.code == 0, finished.stderr
    return yaml.safe_load((project.root / "rag-eval.yaml").read_text())["suites"]["rag"]["target"]


@pytest.mark.parametrize(
    ("body", "answer", "means"),
    [
        ("long-url-id/body.ndjson", "It opens at", {"MRR": 0.5, "citation_validity": 1}),
        ("agent-preamble/body.json", SEVEN, {"MRR": 0.5}),
        ("block-citations/body.json", "It opens at", {"MRR": 0.5, "cited": 1}),
        ("grounding-supports/body.json", SEVEN, {"cited": 1, "citation_validity": 1}),
        ("url-list-as-citations/body.json", "It opens at", {"citation_validity": 0}),
        ("url-list-as-citations/no-marker.json", "It opens at", {"MRR": 0.5, "cited": 0}),
        ("summary-answer/body.json", "The pool opens", {"MRR": 0.5, "cited": 1}),
    ],
)
def test_a_server_s_reply_through_init_and_run(project, body, answer, means):
    path = SERVERS / body
    with RagService(Raw(path.read_bytes())) as service:
        target = target_from_init(project, service, path.with_name("cases.jsonl").read_text())
        finished = project.configure(corpus=None, target=target, metrics=[*means], gates=[]).run()
    assert {name: finished.mean(name) for name in means} == means
    assert finished.report()["cases"][0]["answer"].startswith(answer)


FOUND = [{"url": GYM, "text": "The gym opens at six."}, {"url": POOL, "text": "It opens at seven."}]
SPAN = {"start": 0, "end": 9, "text": SEVEN}


def message(text, **more):
    content = [{"type": "output_text", "text": text} | more]
    return {"type": "message", "role": "assistant", "content": content}


@pytest.mark.parametrize("cases", [CASES, [{"question": "When?"}]], ids=["labels", "no labels"])
@pytest.mark.parametrize(
    ("reply", "cited"),
    [
        ({"text": SEVEN, "documents": FOUND, "citations": [SPAN | {"document_ids": [POOL]}]}, POOL),
        (
            {
                "output": [
                    message("Let me look."),
                    {"type": "file_search_call", "results": FOUND},
                    message(SEVEN, annotations=[{"type": "url_citation", "url": POOL}]),
                ]
            },
            POOL,
        ),
        (
            {
                "content": [
                    {"type": "text", "text": "Let me look."},
                    {"type": "search_tool_result", "content": [{"url": GYM}, {"url": POOL}]},
                    {"type": "text", "text": "At "},
                    {"type": "text", "text": "seven.", "citations": [{"url": POOL}]},
                ]
            },
            POOL,
        ),
        (
            {
                "answer": {
                    "answerText": SEVEN,
                    "references": FOUND,
                    "citations": [{"endIndex": 9, "sources": [{"referenceId": "1"}]}],
                }
            },
            POOL,
        ),
        ({"answer": SEVEN, "cited_documents": FOUND[1:], "found": FOUND}, POOL),
        ({"answer": SEVEN, "search_results": FOUND, "citations": [GYM, POOL]}, None),
        (
            events(
                {"type": "text-delta", "delta": "Let me"},
                {"type": "text-delta", "delta": " look."},
                {"type": "tool-output-available", "output": FOUND},
                *({"type": "text-delta", "delta": piece} for piece in ("At", " seven.")),
                {"type": "citation", "url": POOL},
                "[DONE]",
            ),
            POOL,
        ),
    ],
)
def test_the_answer_the_retrieved_and_the_cited_are_told_apart(project, reply, cited, cases):
    with RagService(reply) as service:
        read = ask_one(target_from_init(project, service, cases)).reply
    assert (read.answer, [source.id for source in read.sources]) == (SEVEN, [GYM, POOL])
    assert [(c.document_id, c.quote) for c in read.citations] == [(cited, None)] * bool(cited)
    assert read.metadata.get("preamble") == ("Let me look." if "look" in str(reply) else None)
