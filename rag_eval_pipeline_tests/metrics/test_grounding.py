import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rag_eval_pipeline.metrics.base import ScoringContext
from rag_eval_pipeline.metrics.scoring import score_cases
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Case, Citation, Document, Outcome, Reply, Request, Source
from rag_eval_pipeline_tests.support.prerequisites import shared_data

TEXT = "Café 東京 opens at nine."  # "東京" is bytes 6 to 12, and characters 5 to 7
CORPUS = {"a": Document("a", TEXT), "b": Document("b", "Other.")}
RETRIEVED = (Source("a"),)
seeded = settings(derandomize=True, database=None, deadline=None)


def score(metric, reply, corpus=None, min_grade=1, **labels):
    case = Case("q", "?", **labels)
    outcome = Outcome(Request.of(case), reply, error=None if reply else "HTTP 500")
    context = ScoringContext(min_grade, lambda: corpus)
    return score_cases(make_metric(metric), [case], {"q": [outcome]}, context)[0]


def fault(citation, corpus=CORPUS, sources=RETRIEVED, **options):
    reply = Reply("An answer.", sources=sources, citations=(citation,))
    found = score({"name": "citation_validity", **options}, reply, corpus)
    assert found.value == (0 if found.note else 1)
    return found.note.removeprefix("citation 1: ")


@pytest.mark.parametrize(
    ("citation", "expected"),
    [
        (Citation("a", 6, 12, "東京"), ""),
        (Citation("a", quote="opens  at\nnine"), ""),
        (Citation("a"), ""),
        (Citation("z", 6, 12, "東京"), "unknown document"),
        (Citation("b", 0, 5, "Other"), "not retrieved"),
        (Citation("a", 20, 99, "nine."), "out of range"),
        (Citation("a", -5, 27, "nine."), "out of range"),
        (Citation("a", 6, 6, ""), "out of range"),
        (Citation("a", 7, 12, "東京"), "split character"),
        (Citation("a", 6, 12, "大阪"), "wrong text"),
        (Citation("a", quote="opens at ten"), "wrong text"),
        (Citation("a", 0, 5, "opens"), "right text at the wrong offset"),
    ],
)
def test_each_fault_is_named(citation, expected):
    assert fault(citation) == expected


def test_spans_in_characters_within_a_chunk_or_without_a_corpus():
    assert fault(Citation("a", 5, 7, "東京"), spans="characters") == ""
    chunk = (Source("a", "a#1", "東京 opens", start_byte=6),)
    assert fault(Citation("a", 7, 12, "opens"), sources=chunk, relative_to="chunk") == ""
    assert fault(Citation("a", 13, 18, "opens"), None, chunk) == ""
    assert fault(Citation("a", 7, 12, "opens"), None, chunk) != ""
    assert fault(Citation("a", 13, 18, "opens", "a#2"), None, chunk) == "not retrieved"


@seeded
@given(st.text(), st.text(min_size=1), st.text(), st.text(), st.booleans())
def test_true_spans_pass_and_any_change_to_the_quote_fails(before, quote, after, other, in_corpus):
    assume(other != quote)
    text, start = before + quote + after, len(before.encode())
    corpus = {"a": Document("a", text)} if in_corpus else None
    true, sources = (
        Citation("a", start, start + len(quote.encode()), quote),
        (Source("a", text=text),),
    )
    assert fault(true, corpus, sources) == ""
    for changed in {other, quote + " ", quote[1:], quote.swapcase(), quote[::-1]} - {quote}:
        assert fault(replace(true, quote=changed), corpus, sources) != ""


def test_markers_are_checked_against_the_sources_and_uncited_answers_are_not_applicable():
    sources = (Source("a"), Source("b"))
    marked = Reply("Nine [1], or ten [2, 3]. In [2019] we used `row[7]`.", sources=sources)
    found = score("citation_validity", marked)
    assert (found.value, found.note) == (2 / 3, "[3]: not retrieved")
    bare = Reply("Nine.", sources=sources)
    assert score("citation_validity", bare).status == "not_applicable"
    assert [score("cited", one).value for one in (marked, bare, Reply(""))] == [1, 0, None]


def test_markers_cannot_be_checked_for_a_target_that_gives_no_sources():
    assert score("citation_validity", Reply("Nine [1].")).status == "not_applicable"
    assert score("citation_validity", Reply("Nine [1].", sources=())).value == 0


@pytest.mark.parametrize(
    ("answer", "note"),
    [
        ("Nine [doc1], [doc2].", ""),
        ("Nine [doc3].", "[doc3]: not retrieved"),
        ("Nine [ID:0] ##1$$.", ""),
        ("Nine [ID:2].", "[ID:2]: not retrieved"),
        ("Nine [Pool.md#page=2] (Source: gym.md).", ""),
        ("Nine [sauna.md].", "[sauna.md]: not retrieved"),
        ("Nine.\n\nSources:\n- pool.md\n- sauna.md", "[sauna.md]: not retrieved"),
        ("<think>[7] says so</think>Nine【2】", ""),
    ],
)
def test_markers_of_other_kinds(answer, note):
    reply = Reply(answer, sources=(Source("docs/pool.md"), Source("gym.md")))
    found = score("citation_validity", reply)
    assert (found.note, found.value == 1, score("cited", reply).value) == (note, not note, 1)


@pytest.mark.parametrize(
    ("answer", "cites"),
    [
        ("Nine [b7c4e1f].", True),
        ("Nine [Pool].", True),
        ("Nine (pool.md).", True),
        ("Nine［2］.", True),
        ("Nine[2].", True),
        ("Nine.\n\n来自: [pool.md, 第2页]", True),
        ("[Nine](https://example.org/gym).", True),
        ("Nine hours[7].", False),
        ("Nine (pool) [sic] [c0ffee1].", False),
    ],
)
def test_a_marker_is_whatever_points_at_a_returned_source(answer, cites):
    sources = (Source("https://example.org/gym"), Source("pool.md", chunk_id="b7c4e1f0-2222"))
    reply = Reply(answer, sources=sources)
    assert score("cited", reply).value == cites
    assert score("citation_validity", reply).value == (1 if cites else None)
    assert score("exact_match", reply, answers=("Nine",)).value == cites


def test_a_file_name_is_not_held_against_ids_of_another_kind():
    reply = Reply("Nine [pool.md].", sources=(Source("812"),))
    assert (score("citation_validity", reply).value, score("cited", reply).value) == (None, 1)


def test_a_case_whose_reference_declines_is_unanswerable():
    labels = {"answers": ("The documents do not say.",)}
    assert score("false_refusal", Reply(""), **labels).status == "not_applicable"
    assert score("false_answer", Reply("Nine."), **labels).value == 1


@pytest.mark.parametrize(
    ("reply", "answerable", "expected"),
    [
        (Reply("Nine."), True, [1, 0, None]),
        (Reply("Nine.", abstained=True), True, [0, 1, None]),
        (Reply(" "), False, [1, None, 0]),
        (Reply("", abstained=False), False, [0, None, 1]),
        (None, False, [None, None, None]),
    ],
)
def test_abstention(reply, answerable, expected):
    names = ("abstention", "false_refusal", "false_answer")
    assert [score(name, reply, answerable=answerable).value for name in names] == expected


@pytest.mark.parametrize(("min_grade", "expected"), [(1, 1), (2, None)])
def test_only_a_relevant_document_makes_a_case_answerable(min_grade, expected):
    found = score("false_refusal", Reply(""), min_grade=min_grade, relevant={"a": 1})
    assert found.value == expected


def test_coverage_needs_each_phrase_within_one_passage():
    sources = (Source("1", text="The CAFE\u0301\n opens"), Source("2", text="at nine"))
    evidence = {"required_evidence": ("café opens", "opens at nine")}
    assert score("retrieval_coverage", Reply(sources=sources), **evidence).value == 0.5
    assert score("retrieval_coverage", Reply(sources=()), **evidence).value == 0
    assert (
        score("retrieval_coverage", Reply(sources=(Source("a"),)), CORPUS, **evidence).value == 0.5
    )
    chunk = Reply(sources=(Source("a", "a#1"),))
    assert score("retrieval_coverage", chunk, CORPUS, **evidence).status == "not_applicable"
    assert score("retrieval_coverage", Reply(), answerable=False, **evidence).value is None


@pytest.mark.parametrize(
    ("system", "exact", "f1", "refused", "answered"),
    # The empty predictions, and the seven spans that are mistaken for refusals: those with
    # "no indication", "lack of reliable statistics" or "William the Silent".
    [("bert", 0.7411, 0.8018, 826 + 4, 989), ("bidaf-elmo", 0.6142, 0.6577, 1657 + 3, 1785)],
)
@pytest.mark.slow
def test_squad_predictions_give_the_known_figures(project, system, exact, f1, refused, answered):
    folder = shared_data("squad2")
    predictions = json.loads((folder / f"predictions/{system}.json").read_text("utf-8"))
    project.write(
        "replies.jsonl", [{"id": id_, "answer": text} for id_, text in predictions.items()]
    )
    finished = project.configure(
        corpus=None,
        cases=str(folder / "questions.jsonl"),
        target={"type": "file", "path": "replies.jsonl"},
        metrics=[
            *({"name": name, "rules": "squad"} for name in ("exact_match", "token_f1")),
            "false_refusal",
            "false_answer",
        ],
    ).run()
    assert (round(finished.mean("exact_match"), 4), round(finished.mean("token_f1"), 4)) == (
        exact,
        f1,
    )
    assert finished.mean("false_refusal") == pytest.approx(refused / 5928)
    assert finished.mean("false_answer") == pytest.approx(answered / 5945)


def test_alice_runs_with_every_citation_valid(project):
    folder = shared_data("alice")
    files = (
        json.loads((folder / name).read_text("utf-8")) for name in ("cases.json", "follow-ups.json")
    )
    project.write("cases.jsonl", [case for file in files for case in file["cases"]])
    target = {"type": "reference", "chunk_size": 1000, "chunk_overlap": 200}
    finished = project.configure(corpus=str(folder / "alice.txt"), target=target).run()
    assert (finished.code, finished.suite["case_count"]) == (0, 26)
    assert (finished.mean("citation_validity"), finished.suite["uncited"]) == (1, 0)
    book = (folder / "alice.txt").read_bytes()
    citations = [one for row in finished.report()["cases"] for one in row["citations"]]
    assert len(citations) > 15
    assert all(
        book[one["start_byte"] : one["end_byte"]].decode() == one["quote"] for one in citations
    )
    # One of the four follow-ups is unanswerable.
    follow_ups = finished.suite["follow_ups"]
    assert (follow_ups["abstention"]["cases"], follow_ups["retrieval_coverage"]["cases"]) == (4, 3)
