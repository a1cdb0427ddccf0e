"""Coverage with the real model. The rows are model-written and model-labelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval_pipeline.metrics.base import ScoringContext, Trial
from rag_eval_pipeline.metrics.local_judge import correctness, faithfulness
from rag_eval_pipeline.metrics.local_judge.faithfulness import claims_of
from rag_eval_pipeline.metrics.local_judge.judge import Local, LocalJudge, LocalOptions
from rag_eval_pipeline.metrics.local_judge.question import Question
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.models.entailment import Inference
from rag_eval_pipeline.progress import SILENT
from rag_eval_pipeline.records import Case, Reply, Source, Turn
from rag_eval_pipeline.store.folder import FolderStore

QUESTION = "How do refunds work?"
POINTS = [
    "Annual subscriptions are refunded in full within 30 days of the charge.",
    "The money goes back to the card that paid.",
    "Gift vouchers are not exchanged for cash.",
]
REFERENCE = " ".join(POINTS)
PADDING = "Our office in Leeds has a lovely garden. The staff enjoy cycling in summer."


def read(*answers):
    return LocalJudge().correctness([(QUESTION, [REFERENCE], answer) for answer in answers])


def states(verdict):
    return [point.state for point in verdict.points]


def test_each_point_is_stated_missed_or_contradicted():
    reworded, dropped, changed, negated = read(
        "You can't swap a gift voucher for cash. If you ask within thirty days of being charged, "
        "an annual subscription is fully refunded, and the money is returned to the paying card.",
        f"{POINTS[0]} {POINTS[2]}",
        REFERENCE.replace("30", "14"),
        REFERENCE.replace("are not", "are"),
    )
    assert [point.text for point in reworded.points] == POINTS
    assert (reworded.correct, reworded.coverage) == (True, 1)
    assert (dropped.correct, states(dropped)) == (True, ["stated", "missed", "stated"])
    assert (changed.correct, states(changed)) == (False, ["contradicted", "stated", "stated"])
    assert (negated.correct, states(negated)) == (False, ["stated", "stated", "contradicted"])


def test_a_contradiction_costs_more_than_an_omission_and_padding_earns_nothing():
    rest = " ".join(POINTS[1:])
    omits, padded, contradicts, only_padding = read(
        rest, f"{rest} {PADDING}", REFERENCE.replace("30", "14"), PADDING
    )
    assert 1 > omits.coverage == padded.coverage > contradicts.coverage
    assert only_padding.coverage == 0


def test_a_like_sentence_with_another_figure_contradicts_nothing_if_the_point_is_there_too():
    first = "The old summer tariff for students ended in most regions in March 2019"
    reference = f"{first}. The old summer tariff for students ends in Wales in March 2027."
    answer = f"{first}, though not in Wales. There it is 2027."
    (verdict,) = LocalJudge().correctness([("Is anything changing?", [reference], answer)])
    assert states(verdict) == ["stated", "stated"]


def test_the_items_of_a_list_count_alike():
    (verdict,) = LocalJudge().correctness([("Which plans?", ["Solo and Team"], "Solo.")])
    assert (verdict.correct, verdict.coverage, states(verdict)) == (
        False,
        0.5,
        ["stated", "missed"],
    )


def score(tmp_path, metric, case, *replies):
    judge = Local(LocalOptions(), tmp_path, FolderStore(tmp_path), SILENT)
    trials = [Trial(case, reply) for reply in replies]
    return make_metric(metric).measure(trials, ScoringContext(judge=lambda: judge))


def test_an_earlier_turn_supports_a_claim_but_no_citation(tmp_path):
    history = (Turn("When does the pool open?", "The pool opens at seven."),)
    sources = (Source("pool.md", text="The pool closes at nine."),)
    reply = Reply("The pool opens at seven, as I said [1]. It closes at nine [1].", sources=sources)
    follow_up, alone = Case("c", "And closing?", history=history), Case("c", "And closing?")
    assert score(tmp_path, "faithfulness", follow_up, reply)[0].value > 0.9
    assert score(tmp_path, "faithfulness", alone, reply)[0].value < 0.5
    assert score(tmp_path, "citation_support", follow_up, reply)[0].value == 0.5


def test_a_crash_is_the_error_of_its_own_case(tmp_path, monkeypatch):
    statements_of = correctness.statements_of
    monkeypatch.setattr(
        correctness, "statements_of", lambda text: max([]) if "!" in text else statements_of(text)
    )
    replies = [Reply(text) for text in ("Paris", "Lyon!", "It is Paris.")]
    found = score(tmp_path, "answer_correctness", Case("c", "Where?", ("Paris",)), *replies)
    assert [(one.status, one.value) for one in found] == [
        ("scored", 1),
        ("error", None),
        ("scored", 1),
    ]
    assert "ValueError" in found[1].note


PIECES = [
    *"?.,:;\n-%€0५中。、_/`|()=",
    *("Which has the lowest", "How many", "Is it", " or ", " and ", "Yes", "No", "none", "not"),
    *("Hello!", "I don't know", "[1]", "```", "- ", "1.5", "-3", "2020", "9" * 400, "million"),
    *("Therefore", "5 + 2 = 7", "May", "a_b", "pool", "The Who", "in USD millions", "İ", "ß"),
]
TEXTS = st.one_of(st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join), st.text(max_size=30))


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(TEXTS, TEXTS.filter(str.strip), TEXTS, st.sampled_from(["en", "de", "zh", "hi", "la"]))
def test_the_judge_reads_any_text(asked, reference, answer, language):
    question, undecided = Question(asked, language), Inference(0.4, 0.4)
    for text in (answer, reference):
        reading = correctness.strongest(correctness.examine(question, [reference, "x"], text))
        verdict = reading.verdict(dict.fromkeys(reading.pairs, undecided))
        assert 0 <= verdict.coverage <= 1 and verdict.correct == (verdict.probability >= 0.5)
    assert (verdict.correct, verdict.coverage) == (True, pytest.approx(1))
    claims = claims_of(question, answer, [reference])
    inferences = dict.fromkeys(faithfulness.pairs_to_read(claims), undecided)
    assert 0 <= faithfulness.weigh_claims(claims, inferences).value <= 1
