import json
import subprocess
import sys

import pytest

from rag_eval_pipeline.errors import ConfigError, ModelError, TargetError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.progress import SILENT
from rag_eval_pipeline.records import Document, Request, Turn
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.targets.base import TargetContext
from rag_eval_pipeline.targets.reference.target import ReferenceTarget
from rag_eval_pipeline_tests.support.prerequisites import shared_data

DOCUMENTS = [
    Document("money", "Refunds reach your bank within five days.", metadata={"area": "billing"}),
    Document("login", "Reset a forgotten password from the sign-in page."),
    Document("cash", "Get cash, get back."),
]


@pytest.fixture
def make(tmp_path):
    def make(**given):
        store = FolderStore(tmp_path)
        context = TargetContext("s", Commit(None), None, tmp_path, tmp_path, 10, store, SILENT)
        return ReferenceTarget(parse_options(ReferenceTarget.options_type, given, "t"), context)

    return make


def ask(target, *requests, documents=DOCUMENTS):
    outcomes = []
    target.check()
    target.prepare(documents)
    target.ask(requests, outcomes.append)
    assert [outcome.request for outcome in outcomes] == list(requests)
    return outcomes


def test_preparing_reports_what_was_built(make):
    built = make(chunk_size=30).prepare(DOCUMENTS)
    assert (built.binding, built.index) == ("launched", "built")
    assert built.counts == {"documents": 3, "chunks": 5}
    with pytest.raises(TargetError, match="corpus"):
        make().prepare([])


def test_a_bad_filter_fails_its_own_request(make):
    bad, good = ask(
        make(),
        Request("1", "refunds", filters={"area": {"like": "b"}}),
        Request("2", "refunds and password", filters={"area": "billing"}),
    )
    assert bad.reply is None
    assert "no filter operator 'like'" in bad.error
    assert [source.id for source in good.reply.sources] == ["money"]
    assert good.latency_ms > 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"chunksize": 5}, "Did you mean 'chunk_size'"),
        ({"chunk_overlap": 5}, "needs a chunk_size"),
        ({"chunk_size": 5, "chunk_overlap": 5}, "needs a chunk_size"),
        ({"language": "englsh"}, "Did you mean 'english'"),
        ({"fields": []}, "t.fields"),
        ({"reader": {"min_evidence": 2}}, "t.reader.min_evidence"),
    ],
)
def test_bad_options(make, given, message):
    with pytest.raises(ConfigError, match=message):
        make(**given)


@pytest.mark.parametrize(
    ("options", "role"),
    [
        ({"retriever": "dense", "model": "all-MiniLM-L6-v2"}, "embedder"),
        ({"rerank": True}, "reranker"),
    ],
)
def test_real_models_find_what_words_alone_miss(make, options, role):
    request = Request("1", "How long does a bank take to get a payment back to me?")
    (plain,) = ask(make(), request)
    assert plain.reply.sources[0].id == "cash"
    target = make(**options)
    (outcome,) = ask(target, request)
    assert outcome.reply.sources[0].id == "money"
    assert len(target.settings()[role]["revision"]) == 40


def test_the_reader_falls_back_on_meaning_but_not_for_a_figure(make):
    questions = [
        "I cannot recall my login secret.",
        "How often may I replace my login secret?",
        "Is my login secret X9 lost?",
        "Where do giraffes sleep?",
    ]
    requests = [Request(question, question) for question in questions]
    assert all(one.reply.abstained for one in ask(make(retriever="dense"), *requests))
    target = make(retriever="dense", reader={"min_similarity": 0.35})
    paraphrased, *others = (one.reply for one in ask(target, *requests))
    assert paraphrased.answer == paraphrased.citations[0].quote == DOCUMENTS[1].text
    assert all(reply.abstained for reply in others)


def test_the_default_reader_keeps_the_settings_that_stored_attempts_have(make):
    assert make().settings()["reader"] == {"passages": 3, "sentences": 2, "min_evidence": 0.4}


def test_an_embedding_model_is_refused_as_a_reranker(make):
    with pytest.raises(ModelError, match="not a cross-encoder"):
        make(rerank="sentence-transformers/all-MiniLM-L6-v2").prepare(DOCUMENTS)


def test_bm25_imports_no_model_library():
    script = """
import sys
from rag_eval_pipeline.targets.reference.target import Document, Reader, Retriever

documents = [Document("d", "Owls eat voles.")]
print(Reader(documents).read("owls", Retriever(documents).search("owls")).answer)
print({"torch", "transformers"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Owls eat voles.\nset()\n", "")


@pytest.mark.parametrize("options", [{}, {"chunk_size": 1000, "chunk_overlap": 200}])
def test_every_citation_of_a_whole_book_is_exact(make, options):
    folder = shared_data("alice")
    book = (folder / "alice.txt").read_bytes()
    requests = [
        Request(case["id"], case["question"], tuple(Turn(**t) for t in case.get("history", ())))
        for name in ("cases.json", "follow-ups.json")
        for case in json.loads((folder / name).read_bytes())["cases"]
    ]
    outcomes = ask(make(**options), *requests, documents=[Document("alice", book.decode())])
    citations = [citation for outcome in outcomes for citation in outcome.reply.citations]
    assert len(citations) > len(requests) / 2
    assert all(book[one.start_byte : one.end_byte].decode() == one.quote for one in citations)
    assert all(len(outcome.reply.sources) <= 10 for outcome in outcomes)
