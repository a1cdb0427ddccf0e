import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval_pipeline.inputs.filters import with_filtered_fields
from rag_eval_pipeline.records import Citation, Reply, Source
from rag_eval_pipeline.targets.calls import Fault
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping
from rag_eval_pipeline.targets.reply_reader import ReplyReader
from rag_eval_pipeline_tests.support.terminal import raises_showing

A, B = Source("a"), Source("b")


def read(document, **mapping):
    """The reply as it is stored for a case without filters."""
    reply = ReplyReader(ReplyMapping(**mapping)).read(document, "The reply")
    return with_filtered_fields(reply, {})


@pytest.mark.parametrize(
    ("mapping", "document", "expected"),
    [
        ({}, {"Answer": "", "error": None}, Reply(answer="")),
        ({}, {"sources": []}, Reply(sources=())),
        ({}, ["a", "b"], Reply(sources=(A, B))),
        ({}, {"abstained": True}, Reply(abstained=True)),
        ({"sources": "$.hits[*].doc"}, {"hits": [{"doc": "a"}]}, Reply(sources=(A,))),
        ({"sources": "$.hits[*].doc"}, {"hits": []}, Reply(sources=())),
        ({"sources": "ids[*]"}, {"ids": [["a", "b"]]}, Reply(sources=(A, B))),
        ({"sources": "hits[?@.ok==true].id"}, {"hits": [{"id": "a"}]}, Reply(sources=())),
        ({"answer": "parts[*].text"}, {"parts": [{"text": "x"}, {}, {"text": "y"}]}, Reply("xy")),
        ({"answer": ["new", "old"]}, {"new": None, "old": "x"}, Reply("x")),
        ({"answered": "found"}, {"answer": "No.", "found": False}, Reply("No.", True)),
        (
            {"refusal": "why"},
            {"why": "policy"},
            Reply(abstained=True, metadata={"refusal": "policy"}),
        ),
        ({"error": None}, {"answer": "x", "success": False}, Reply("x")),
        ({"error": None}, {"answer": None, "detail": "None found"}, Reply()),
        ({}, {"answer": None, "sources": [], "message": "None found"}, Reply(sources=())),
        ({}, {"answer": None, "abstained": True, "detail": "Off topic"}, Reply(abstained=True)),
        ({}, {"answer": "Not found", "code": 404, "status": 200}, Reply("Not found")),
        (
            {"source": {"id": "metadata.source", "chunk_id": "id", "text": "page_content"}},
            {
                "sources": [
                    {
                        "id": 7,
                        "docId": "z",
                        "metadata": {"source": "a"},
                        "page_content": "t",
                        "score": 2,
                    }
                ]
            },
            Reply(sources=(Source("a", "7", "t", 2.0),)),
        ),
        (
            {"source": {"id": "meta[*].file", "text": "texts[*]", "score": "scores"}},
            {
                "sources": [
                    {"meta": [{"file": "a"}, {"file": "b"}], "texts": ["x", "y"], "scores": [1]}
                ]
            },
            Reply(sources=(Source("a", text="x"), Source("b", text="y"))),
        ),
        ({"source": {"id": "$[~]"}}, {"sources": {"b": 2, "a": 1}}, Reply(sources=(B, A))),
        ({"sources": "chunks.*"}, {"chunks": {}}, Reply(sources=())),
        (
            {"sources": "parts[*].used[*]"},
            {"parts": [{"used": [{"id": "a"}]}, {"used": [{"id": "a"}, {"id": "b"}]}]},
            Reply(sources=(A, B)),
        ),
        (
            {"split_sources_at": ": "},
            {"sources": ["a: x: y"]},
            Reply(sources=(Source("a", text="x: y"),)),
        ),
        ({"answer": "body.Answer"}, {"body": json.dumps('{"answer": "x"}')}, Reply("x")),
        ({"sources": "docs.doc_id"}, {"docs": [{"docId": "a"}]}, Reply(sources=(A,))),
        ({"sources": "said[*]"}, {"said": ['[{"id": "a"}]', "b"]}, Reply(sources=(A, B))),
        ({"sources": "citations"}, {"citations": ["a"]}, Reply(sources=(A,))),
        (
            {"answer": "turns[*].text"},
            {"turns": [{"role": "ai", "text": "Hm."}, {"role": "ai", "text": "x"}, {"role": "ai"}]},
            Reply("x", metadata={"preamble": "Hm."}),
        ),
        (
            {"citation": {"source_index": "at"}},
            {"sources": ["a", "b"], "citations": [{"at": [1, 2]}, {"at": []}]},
            Reply(sources=(A, B), citations=(Citation("b"), Citation("source 2"))),
        ),
        ({"decode": "body", "answer": "body.answer"}, {"body": '{"answer": "x"}'}, Reply("x")),
        (
            {"citations": "refs", "citation": {"document_id": "file", "start_byte": "span[0]"}},
            {"answer": "x", "refs": [{"file": "a", "span": [3, 5], "quote": "hi"}]},
            Reply("x", citations=(Citation("a", 3, None, "hi"),)),
        ),
    ],
)
def test_fields_are_picked_by_path(mapping, document, expected):
    assert read(document, **mapping) == expected


def test_the_target_says_which_sources_the_model_saw():
    def shown(sources, **mapping):
        return [one.in_prompt for one in read({"sources": sources, "n": 1}, **mapping).sources]

    assert shown(["a", "b", "c"], sources_in_prompt=2) == [True, True, False]
    searches = [[{"id": "a"}, {"id": "b"}], [{"id": "c"}]]
    assert shown(searches, sources_in_prompt="n") == [True, False, True]
    flagged = [{"id": "a", "used": False}, {"id": "b", "used": True}, {"id": "c"}]
    assert shown(flagged, source={"in_prompt": "used"}) == [False, True, None]
    with pytest.raises(Fault, match="whole number"):
        shown(["a"], sources_in_prompt="count")


@pytest.mark.parametrize(
    ("mapping", "document", "phrase"),
    [
        ({}, {}, "nothing at answer, sources"),
        ({}, {"result": "x", "citations": []}, "nothing at answer"),
        ({}, None, "nothing at"),
        ({}, {"success": False, "answer": "Sorry"}, "reports an error"),
        ({}, {"errors": [{"message": "no"}], "sources": []}, "reports an error"),
        ({}, {"answer": None, "detail": "Index offline"}, "reports an error.*Index offline"),
        ({}, {"answer": "", "sources": [], "errorMessage": "Timed out"}, "reports an error"),
        ({}, {"answer": "", "sources": [], "code": 503}, "reports an error"),
        ({}, {"answer": "Try later", "statusCode": 500}, "reports an error"),
        ({}, {"answer": "Try later", "Status": "ERROR"}, "reports an error"),
        ({}, {"answer": {"text": "x"}}, "'answer' should be text"),
        ({"sources": "hits[*].doc"}, {"hits": [{"id": "a"}]}, "nothing at"),
        ({"sources": "hits[*].doc"}, {"hits": [{}, {"doc": "b"}]}, "cannot be read"),
        ({"source": {"id": "path"}}, {"sources": [{"id": "a", "text": "t"}]}, "no id at path"),
        (
            {"source": {"id": "ids[*]", "text": "texts[*]"}},
            {"sources": [{"ids": ["a", "b"], "texts": ["x"]}]},
            "differ in length",
        ),
        ({"split_sources_at": ": "}, {"sources": ["a"]}, "not text with ': '"),
        ({"apology": "(?i)^sorry"}, {"answer": "Sorry, try later"}, "apology"),
    ],
)
def test_what_does_not_fit_is_a_fault_and_never_an_empty_reply(mapping, document, phrase):
    with raises_showing(Fault, match=phrase):
        read(document, **mapping)


KEYS = st.sampled_from(["answer", "sources", "citations", "id", "text", "usage", "status", "x"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, database=None, max_examples=150, deadline=None)
@given(ANY_JSON, st.sampled_from([{}, {"sources": "x[*].id", "metadata": {"all": "$"}}]))
def test_any_reply_is_read_or_refused_and_can_be_stored(document, mapping):
    try:
        kept = read(document, **mapping)
    except Fault as fault:
        kept = str(fault)
    assert msgspec.json.decode(msgspec.json.encode(kept), type=type(kept)) == kept
