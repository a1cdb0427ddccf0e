"""init maps a reply, and a run then reads it. Every reply comes over a socket."""

import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval_pipeline.onboarding.probing.samples import Knowledge, Sample
from rag_eval_pipeline.onboarding.probing.shapes import infer_mapping
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping
from rag_eval_pipeline_tests.support import reply_shapes as shapes
from rag_eval_pipeline_tests.support.live_targets import ask, ask_one, ids
from rag_eval_pipeline_tests.support.rag_service import RagService, Raw, events
from rag_eval_pipeline_tests.support.reply_shapes import CASES, KNOWN, TEXTS, UNSEEN, serving

# The two ai-sdk files were written by that library, around a mock model.
REPLIES = Path(__file__).parent / "replies"
TYPES = {".json": "application/json", ".sse": "text/event-stream", ".txt": "text/plain"}
SHAPES = shapes.WELL_KNOWN | shapes.SEARCHES | shapes.OTHERS | shapes.NEED_LABELS
WITHOUT_LABELS = [
    name for name in SHAPES if "streamed" not in name and name not in shapes.NEED_LABELS
]


def init(project, service, *flags, cases=CASES):
    if cases:
        project.write("cases.jsonl", cases)
    finished = project.rag_eval("init", "--url", service.url, *flags)
    assert finished.code == 0, finished.stderr
    config = yaml.safe_load((project.root / "rag-eval.yaml").read_text())
    return config["suites"]["rag"]["target"], " ".join(finished.json["notes"])


@pytest.mark.parametrize("name", sorted(p.name for p in REPLIES.iterdir() if p.suffix in TYPES))
def test_a_stored_reply_through_init_and_run(project, name):
    body = REPLIES / name
    with RagService(Raw(body.read_bytes(), content_type=TYPES[body.suffix])) as service:
        cases = (REPLIES / "cases.jsonl").read_text()
        target, _ = init(project, service, "--cases", "cases.jsonl", cases=cases)
        finished = project.run()
        reply = ask_one(target).reply
    assert (finished.code, finished.mean("Hit@10"), finished.mean("nDCG@10")) == (0, 1, 1)
    if name == "echoed-query.json":
        assert reply.answer is None
    else:
        assert re.fullmatch(r"At seven( \[(doc)?1\])?\.", reply.answer)
    two = name in ("grouped.json", "ai-sdk-4.txt", "ai-sdk-6.sse")
    assert [Path(one.id).name for one in reply.sources] == ["pool.md", "lockers.md"][: 1 + two]
    assert reply.sources[0].text == (None if "ai-sdk" in name else "The pool opens at seven.")


@pytest.mark.parametrize(
    ("name", "labelled"),
    [*((name, True) for name in SHAPES), *((name, False) for name in WITHOUT_LABELS)],
)
def test_the_mapping_reads_replies_that_init_has_not_seen(project, name, labelled):
    with RagService(serving(SHAPES[name])) as service:
        first = ("--question", KNOWN[0].question)
        target, notes = init(project, service, *first, cases=CASES if labelled else None)
        outcomes = ask(target, *(turn.question for turn in UNSEEN))
    for turn, outcome in zip(UNSEEN, outcomes, strict=True):
        assert outcome.error is None
        sources = outcome.reply.sources or ()
        assert outcome.reply.answer == (None if name in shapes.SEARCHES else turn.answer)
        assert tuple(Path(one.id).name for one in sources) == turn.names
        if "AI SDK" not in name:
            assert [one.text for one in sources] == [TEXTS[one] for one in turn.names]
    assert ("Not found: an answer" in notes) == (name in shapes.SEARCHES)


def test_the_corpus_tells_the_id_where_no_case_has_labels(project):
    for name, text in TEXTS.items():
        project.write(f"docs/{name}", text)

    def shape(turn):
        found = [{"id": f"c{len(h.text)}", "where": h.name, "said": h.text} for h in turn.hits]
        return {"answer": turn.answer, "found": found}

    with RagService(serving(shape)) as service:
        target, _ = init(
            project, service, "--corpus", "docs", cases=[{"question": "Where is the gym?"}]
        )
    assert target["reply"]["source"] == {"id": "where", "chunk_id": "id", "text": "said"}


def test_a_first_reply_without_sources_does_not_decide(project):
    with RagService(serving(shapes.WELL_KNOWN["Dify"])) as service:
        target, notes = init(project, service, "--question", "Is there a sauna?")
        assert ids(ask_one(target, KNOWN[0].question)) == ["pool.md", "gym.md"]
    assert (len(service.calls), notes) == (4, "")
    assert target["reply"]["input_tokens"] == "metadata.usage.prompt_tokens"


@pytest.mark.parametrize(
    ("labels", "hit", "expected"),
    [
        ({"relevant": ["4983"]}, {"id": 3, "data": {"pmid": 4983}}, {"id": "data.pmid"}),
        ({"relevant": ["pool.md"]}, {"id": "c1", "origin": "pool.md"}, {"id": "origin"}),
        ({"relevant": ["pool.md"]}, {"id": "c1", "file": "gym.md"}, {"id": "file"}),
        (
            {"relevant_chunks": ["p1"]},
            {"part": "p1", "file": "a"},
            {"id": "file", "chunk_id": "part"},
        ),
        ({"relevant_passages": ["It opens at 7."]}, {"said": "It opens at 7."}, {"text": "said"}),
    ],
)
def test_each_kind_of_label_tells_its_field(project, labels, hit, expected):
    with RagService({"found": [hit]}) as service:
        target, _ = init(project, service, cases=[{"question": "When?"} | labels])
    assert expected.items() <= target["reply"]["source"].items()


def test_a_rank_is_not_taken_for_a_numbered_document(project):
    reply = {"hits": [{"rank": 1, "doc_id": 7}, {"rank": 2, "doc_id": 9}]}
    with RagService(reply) as service:
        target, _ = init(project, service, cases=[{"question": "Why?", "relevant": ["1"]}])
        assert ids(ask_one(target)) == ["7", "9"]


def test_citations_name_documents_as_the_sources_do(project):
    with RagService(serving(shapes.bedrock)) as service:
        target, notes = init(project, service)
        reply = ask_one(target, KNOWN[0].question).reply
    assert {one.document_id for one in reply.citations} == {one.id for one in reply.sources}
    assert "only those that the answer cites" in notes


def test_an_ai_sdk_source_of_a_kind_that_init_has_not_seen_is_read(project):
    with RagService(serving(shapes.WELL_KNOWN["AI SDK, events"])) as service:
        target, _ = init(project, service)
        document = {"type": "source-document", "sourceId": "s", "title": "A", "filename": "a.md"}
        service.respond = lambda call: events(document, *shapes.ai_sdk_events(UNSEEN[1]))
        assert ids(ask_one(target)) == ["a.md"]


def reply_with(**fields):
    return lambda turn: {"answer": turn.answer} | {n: make(turn) for n, make in fields.items()}


@pytest.mark.parametrize(
    ("shape", "phrase"),
    [
        (reply_with(), "Not found: sources"),
        (reply_with(sources=lambda t: ", ".join(t.names)), "The label 'pool.md' is in the reply"),
        (reply_with(sources=lambda t: t.names, citations=lambda t: [1]), "citations are not read"),
        (reply_with(source=lambda t: t.names[0]), "Only one source is read"),
        (reply_with(sources=lambda t: []), "sources was empty in every reply"),
        (reply_with(sources=lambda t: [h.uuid() for h in t.hits]), "No source's id is among"),
        (reply_with(sources=lambda t: [h.text for h in t.hits]), "passages with no ids"),
        (
            reply_with(sources=lambda t: [f"{t.names[0]}#page={page}" for page in (1, 2)]),
            "would match neither",
        ),
        (
            reply_with(sources=lambda t: t.names, reranked=lambda t: t.names[::-1]),
            "reranked lists other documents, or another order",
        ),
        (reply_with(sources=lambda t: ["pool.md"]), "2 different questions got the same sources"),
        (lambda t: {"text": f"{len(t.question)} tokens used"}, "No answer has the words"),
        (
            lambda t: {"answer": t.answer} if t is KNOWN[0] else {"result": None},
            "1 of 2 replies could not be read",
        ),
        (
            lambda t: {"answer": t.answer} if t is KNOWN[0] else Raw("no", 403),
            "For 'Where is the gym?': HTTP 403",
        ),
    ],
)
def test_what_is_missing_or_doubtful_is_said(project, shape, phrase):
    with RagService(serving(shape)) as service:
        _, notes = init(project, service)
    assert phrase in notes
    assert "init" not in notes


@pytest.mark.parametrize(
    "reply",
    [
        {"stats": {"uptime": 5}},
        {"query": {"content": KNOWN[0].question}, "result": "ok"},
        {"code": 102, "message": "You do not own this chat."},
        events({"type": "reasoning-delta", "delta": "Hm"}, "[DONE]"),
        events({"type": "text-delta", "delta": "At"}, {"type": "abort"}, "[DONE]"),
    ],
)
def test_a_reply_with_nothing_to_score_is_refused_without_advising_init(project, reply):
    project.write("cases.jsonl", CASES[:1])
    with RagService(reply) as service:
        finished = project.rag_eval("init", "--url", service.url)
    finished.refused(f"to POST {service.url}")
    assert "init" not in finished.stderr
    assert not (project.root / "rag-eval.yaml").exists()


def cut(raw, count):
    kept = [line for line in raw.body.splitlines() if line][:-count]
    gap = "\n\n" if kept[0].startswith(("data", "event")) else "\n"
    return Raw(gap.join(kept) + gap, content_type=raw.content_type)


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        (
            "AI SDK, events",
            events(*shapes.ai_sdk_events(KNOWN[0])[:-4], {"type": "abort"}, "[DONE]"),
        ),
        ("AI SDK, lines", Raw('0:"It"\n3:"An error occurred."\nd:{"finishReason":"stop"}\n')),
        ("AI SDK, lines", Raw('0:"It"\nd:{"finishReason":"error"}\n')),
        (
            "RAGFlow, cumulative",
            events(shapes.ragflow("**ERROR**: busy") | {"code": 500}, shapes.RAGFLOW_END),
        ),
        ("RAGFlow", shapes.ragflow("**ERROR**: busy") | {"code": 102}),
        ("lines of JSON", Raw('{"sources": []}\n{"message": {"content": "It')),
        *(
            (name, cut(SHAPES[name](KNOWN[0]), 2))
            for name in SHAPES
            if re.search("streamed|SDK|lines|cumulative|pieces", name)
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_reply_is_an_error_under_the_written_mapping(project, name, broken):
    with RagService(serving(SHAPES[name])) as service:
        target, _ = init(project, service)
        service.respond = lambda call: broken
        error = ask_one(target | {"retries": 0}).error
    assert re.search("aborted|reports an error|ends without|cut short", error)


KEYS = st.sampled_from(
    ["answer", "sources", "citations", "id", "text", "type", "choices", "a.md", "0", "in", "'\"]"]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | KEYS | st.just("a.md: It is so, I say."),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=12,
)


@settings(derandomize=True, database=None, max_examples=150, deadline=None)
@given(st.lists(ANY_JSON, min_size=1, max_size=2))
def test_any_replies_give_a_valid_mapping(documents):
    case = Case("c", "Why?", relevant={"a.md": 1})
    mapping = infer_mapping([Sample(case, one) for one in documents], Knowledge([case]), [])
    ReplyMapping(**json.loads(json.dumps(mapping)))
