"""Case n needs the second half of document n. In each test, some cases lose it in one way."""

import random

import pytest
from msgspec.structs import replace
from scipy import stats

from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Case, Document, Reply, Score, Source
from rag_eval_pipeline.verdict.comparison import Pairing, Side, Yardstick
from rag_eval_pipeline.verdict.patterns.leads import lopsided, overrepresented
from rag_eval_pipeline.verdict.patterns.search import find_patterns

SIZE, HIT = 30, range(8)


def name(n):
    return f"{'billing' if n in HIT else 'help'}/{n}"


def start(n):
    return f"Article {n} begins with some general words on its subject."


def end(n):
    return f"Its ending says that the code of {n} is kept in the drawer."


CORPUS = {name(n): Document(name(n), f"{start(n)}\n\n{end(n)}") for n in range(SIZE + 5)}
CASES = [
    Case(f"q{n}", "Where?", relevant={name(n): 1}, required_evidence=(f"code of {n} is kept",))
    for n in range(SIZE)
]
FILLERS = [Source(name(n), text=end(n)) for n in range(SIZE, SIZE + 4)]


def usual(n):
    return [Source(name(n), text=end(n)), *FILLERS]


def side(cases, sources, metric, wrong, refused=()):
    replies = {
        case.id: Reply("" if n in refused else "There.", sources=tuple(sources(n)))
        for n, case in enumerate(cases)
    }
    values = {case.id: float(n not in wrong) for n, case in enumerate(cases)}
    scores = {id_: Score(id_, metric, "scored", one, (one,)) for id_, one in values.items()}
    return Side("side", cases, replies, {metric: scores})


def found(after=usual, before=usual, worse=HIT, better=(), cases=CASES, metric="MRR", **more):
    """`more` may hold `refused`, `refused_before`, `corpus` and `corpus_before`."""
    pairing = Pairing(
        Yardstick(cases, [make_metric(metric)]),
        side(cases, before, metric, better, more.get("refused_before", ())),
        side(cases, after, metric, worse, more.get("refused", ())),
    )
    corpora = (lambda: more.get("corpus_before", CORPUS), lambda: more.get("corpus", CORPUS))
    return find_patterns(pairing, [], *corpora)


def statements(**arguments):
    return [pattern.statement for pattern in found(**arguments)]


def for_those_hit(sources):
    return lambda n: sources(n) if n in HIT else usual(n)


def test_the_exact_tests_agree_with_scipy():
    chance = random.Random(0)
    for _ in range(100):
        a, b, c, d = (chance.randint(0, chance.choice((5, 400))) for _ in range(4))
        fisher = stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
        assert overrepresented(a, a + b, a + c, a + b + c + d) == pytest.approx(fisher)
        assert lopsided(range(a), range(b)) == pytest.approx(stats.binom.sf(a - 1, a + b, 0.5))


def test_documents_that_left_the_corpus_are_named_with_their_counts():
    corpus = {id_: one for id_, one in CORPUS.items() if not id_.startswith("billing/")}
    (pattern,) = found(for_those_hit(lambda n: FILLERS), worse=[*HIT, 20], corpus=corpus)
    assert pattern.statement == "8 documents left the corpus (all under 'billing/')."
    assert pattern.support == (
        "8 of the 9 cases that got worse on MRR needed one of them, against none of the other 21."
    )
    assert pattern.cases == [f"q{n}" for n in HIT] and pattern.documents == list(map(name, HIT))


def test_documents_that_left_only_the_index_need_no_corpus():
    after = for_those_hit(lambda n: [*FILLERS, Source(name(SIZE + 4), text=end(SIZE + 4))])
    assert statements(after=after, corpus=None, corpus_before=None) == [
        "No question now finds 8 documents that ranked high at the baseline (all under 'billing/')."
    ]


@pytest.mark.parametrize("shown", ["{start}", "Help centre > A long title\n{start} …"])
def test_only_the_start_is_found(shown):
    def starts(n):
        return [
            Source(one.id, text=shown.format(start=start(one.id.partition("/")[2])))
            for one in usual(n)
        ]

    def before(n):
        return usual(n) if n in HIT else starts(n)

    assert statements(after=starts, before=before) == [
        "Only the start of each document is now found."
    ]


def test_evidence_that_a_boundary_cuts():
    def halves(n):
        head, _, tail = end(n).partition(" is kept")
        return [Source(name(n), text=head), Source(name(n), text=f"is kept{tail}"), *FILLERS]

    assert statements(after=for_those_hit(halves)) == [
        "A chunk boundary now cuts the evidence in two."
    ]


def test_a_change_to_every_case_is_named_only_if_more_got_worse_than_better():
    def shorter(n):
        return [replace(one, text=one.text[20:]) for one in usual(n)]

    (pattern,) = found(shorter, better=[20])
    assert pattern.statement == "Passages are shorter (about 38 characters, down from 58)."
    assert pattern.support == (
        "That shows in 30 of 30 cases; 8 of them got worse on MRR, and 1 better."
    )
    assert found(shorter, better=range(20, 26)) == []


def test_fewer_passages():
    def before(n):
        return usual(n)[::-1] if n in HIT else usual(n)

    assert statements(before=before, after=lambda n: before(n)[:2]) == [
        "Fewer passages come back (about 2, down from 5)."
    ]


def test_where_labels_are_passages_of_one_book_only_those_passages_are_needed():
    def chunks(n):
        listed = [replace(source, id="book") for source in usual(n)]
        return listed[::-1] if n in HIT else listed

    cases = [
        Case(f"q{n}", "Where?", (), {"book": 1}, {}, (end(n),), passage_holders={end(n): ("book",)})
        for n in range(SIZE)
    ]
    (pattern,) = found(lambda n: chunks(n)[:2], chunks, cases=cases)
    assert "further down the list, against none of the other 22" in pattern.support


def test_one_document_crowds_out_the_others_or_many_are_new():
    def led_by(id_of):
        corpus = CORPUS | {id_of(n): Document(id_of(n), "Buy.") for n in HIT}
        after = for_those_hit(lambda n: [Source(id_of(n)), *usual(n)])
        return statements(after=after, corpus=corpus)

    assert led_by(lambda n: "spam") == ["One new document, 'spam', now crowds out the others."]
    assert led_by(lambda n: f"blog/{n}") == ["The corpus has 8 new documents (all under 'blog/')."]


def test_edited_and_long_documents():
    longer = CORPUS | {name(n): Document(name(n), CORPUS[name(n)].text * 3) for n in HIT}
    assert statements(corpus=longer) == ["The text of 8 documents changed (all under 'billing/')."]
    assert statements(corpus=longer, corpus_before=longer) == [
        "The losses gather in long documents."
    ]


def test_refusals_explain_only_answers_and_only_if_they_grew():
    assert statements(refused=HIT, metric="token_f1") == ["The system refuses more."]
    assert found(refused=HIT) == []
    flipped = range(20, 25)
    assert found(refused=HIT, refused_before=flipped, better=flipped, metric="token_f1") == []
    unanswerable = [replace(case, answerable=False) for case in CASES]
    assert statements(refused_before=HIT, cases=unanswerable, metric="abstention") == [
        "The system refuses less."
    ]


def test_a_tag_is_named_unless_it_is_merely_unsteady():
    cases = [
        replace(one, tags=("all", "hard" if n < 14 else "easy")) for n, one in enumerate(CASES)
    ]
    assert statements(cases=cases) == ["The losses gather under the tag 'hard'."]
    assert found(cases=cases, better=range(8, 14)) == []


def test_a_second_pattern_is_of_the_cases_that_the_first_leaves():
    tags = dict.fromkeys(HIT, ("billing",)) | dict.fromkeys(range(20, 27), ("german",))
    cases = [replace(case, tags=tags.get(n, ())) for n, case in enumerate(CASES)]
    corpus = {id_: one for id_, one in CORPUS.items() if not id_.startswith("billing/")}
    after, worse = for_those_hit(lambda n: FILLERS), [*HIT, *range(20, 27)]
    assert statements(after=after, worse=worse, cases=cases, corpus=corpus) == [
        "8 documents left the corpus (all under 'billing/').",
        "The losses gather under the tag 'german'.",
    ]


def test_noise_is_seldom_named():
    """Results and refusals come and go on both sides, and far more often under one tag."""
    chance = random.Random(0)
    cases = [replace(case, tags=(f"t{n // 10}",)) for n, case in enumerate(CASES)]

    def is_named():
        old, new = (
            {n for n in range(SIZE) if chance.random() < (0.5 if n < 10 else 0.1)} for _ in "ab"
        )
        before, after = (lambda n, lost=lost: usual(n)[n in lost :] for lost in (old, new))
        refusals = {"refused": new, "refused_before": old}
        return bool(found(after, before, new, old, cases, "token_f1", **refusals))

    assert sum(is_named() for _ in range(300)) <= 15
