import json
import random
import string

import pytest

from rag_eval_pipeline.commands.importing import import_cases, masked
from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.inputs.cases import CasesOptions, read_cases
from rag_eval_pipeline.inputs.feedback import read_votes
from rag_eval_pipeline.inputs.logs.payloads import LoggedQuestion
from rag_eval_pipeline.records import Source, Turn
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline_tests.support.golden_files import delimited
from rag_eval_pipeline_tests.support.json_server import JsonServer

LOG = """id,question,answer,sources,feedback
q1,How long is the refund window?,Refunds are not possible.,shipping.md,thumbs_down
q2,Do you ship abroad?,Yes to 40 countries.,shipping.md,thumbs_up
"""
CORRECTED = [
    {"id": "q1", "answer": "30 days.", "sources": ["refunds.md"]},
    {"id": "q2", "answer": "Yes to 40 countries.", "sources": ["shipping.md"]},
]


def imported(project, name, content, *flags):
    project.write(name, content)
    done = project.rag_eval("cases", "import", name, *flags)
    assert done.code == 0, done.stderr
    return read_cases(CasesOptions(source=done.json["file"]), project.root).cases


def test_only_a_thumbs_up_makes_a_label_and_says_so(project):
    unrated = "q3,Is there a shop?,No.,shop.md,\n"
    cases = {case.id: case for case in imported(project, "log.csv", LOG + unrated)}
    liked = cases.pop("q2")
    assert (liked.answers, liked.relevant) == (("Yes to 40 countries.",), {"shipping.md": 1})
    assert (liked.tags, liked.answer_origin) == (("rare", "thumbs-up"), "model-generated")
    assert liked.metadata["label_origin"] == "thumbs-up"
    for case in cases.values():
        assert (case.answers, case.relevant, case.tags[-1]) == ((), {}, "to-review")
    assert cases["q1"].metadata["rejected_answer"] == "Refunds are not possible."
    assert cases["q3"].metadata == {"asked": 1}
    bare = imported(project, "log.csv", LOG, "--no-labels", "--output", "bare.jsonl")
    assert not any(case.answers or case.relevant for case in bare)


def test_a_log_given_as_the_cases_does_not_fail_the_corrected_system(project):
    project.write("log.csv", LOG)
    project.write("fixed.jsonl", CORRECTED)
    run = project.configure(
        corpus=None,
        cases="log.csv",
        target={"type": "file", "path": "fixed.jsonl"},
        metrics=["Hit@10", "token_f1"],
        gates=[{"metric": "Hit@10", "min": 1}],
    ).run()
    assert (run.code, run.mean("token_f1"), run.suite["metrics"]["Hit@10"]["scored"]) == (0, 1, 1)
    assert "rag-eval cases import" in run.suite["warnings"][0]


@pytest.mark.parametrize(
    ("header", "last", "warned"),
    [
        ("question,answer,session_id", "7", True),
        ("question,answer,rating", "3", True),
        ("question,expected_answer,feedback", "thumbs_down", False),
        ("question,answer,topic", "pool", False),
    ],
)
def test_labels_that_may_be_peoples_are_kept(project, header, last, warned):
    project.write("golden.csv", f"{header}\nWhen?,At seven.,{last}\n")
    golden = read_cases(CasesOptions(source="golden.csv"), project.root)
    assert golden.cases[0].answers == ("At seven.",)
    assert any("cases import" in warning for warning in golden.warnings) == warned


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "Pool hours?\n\npool  HOURS\nPool hours?\nGym, or sauna?\n"),
        ("q.json", '{"queries": ["Pool hours?", "Pool hours?", "pool hours", "Gym, or sauna?"]}'),
        ("q.csv", "Search term;Searches\nPool hours?;3\nGym, or sauna?;1\n"),
        ("q.log", [{"request": {"q": text}} for text in [*["Pool hours?"] * 3, "Gym, or sauna?"]]),
    ],
)
def test_duplicates_are_counted_once(project, name, content):
    cases = imported(project, name, content)
    found = [(case.question, case.metadata["asked"], case.tags[0]) for case in cases]
    assert found == [("Pool hours?", 3, "frequent"), ("Gym, or sauna?", 1, "rare")]


def test_counts_are_read_as_spreadsheets_write_them(project):
    counts = ["1200", "1,200", "1.200", "1 200", "1200.0", "1.2E+03", "1.200E+03"]
    rows = [{"query": f"q{at}", "count": count} for at, count in enumerate(counts)]
    assert [case.metadata["asked"] for case in imported(project, "q.jsonl", rows)] == [1200] * 7


def test_a_chats_replies_are_no_questions(project):
    (case,) = imported(project, "chat.csv", "role,content\nuser,Pool hours?\nassistant,At seven.\n")
    assert case.question == "Pool hours?"


def test_nothing_private_reaches_the_file_unless_asked(project):
    row = {
        "id": "ann@example.org",
        "user": "bob@example.org",
        "history": [{"role": "user", "content": "I am cy@example.org"}],
        "question": "Where is order 12345678?",
        "response": "Ring +44 20 7946 0958.",
        "liked": False,
    }
    (case,) = imported(project, "log.jsonl", [row])
    assert (case.question, case.history) == ("Where is order [number]?", (Turn("I am [email]"),))
    assert case.metadata == {"asked": 1, "rejected_answer": "Ring [number]."}
    assert "@" not in (project.root / "cases.yaml").read_text()
    (kept,) = imported(project, "log.jsonl", [row], "--no-mask", "--output", "kept.json")
    assert kept.question == row["question"]


def test_masking_takes_addresses_and_long_numbers_and_leaves_the_rest():
    for secret in (
        "4111 1111 1111 1111",
        "(555) 010-4477",
        "078-05-1120",
        "20240501",
        "+4930123456",
    ):
        assert masked(f"It is {secret}, thanks") == "It is [number], thanks"
    assert masked("Mail o'neil+x@mail.example.co.uk.") == "Mail [email]."
    plain = "Error 404 in v1.2.3 on 2024-05-01 or 1.5.2024, for $1,000,000 in 2019-2020, @home"
    assert masked(plain) == plain


@pytest.mark.parametrize("flags", [(), ("--no-mask",)])
def test_no_key_reaches_the_file(project, flags):
    random_key = "".join(random.Random(0).choices(string.ascii_letters + string.digits, k=40))
    secrets = {
        "Why does %s fail?": "sk-live-" + "abcdefghijklmnop",
        "我的密钥%s不能用": "sk-" + "Ab3dEf6hIj9k",
        "Is ghp_%s too short?": "a1B2c3D4e5F6",
        "I sent %s.": random_key,
        "It refuses postgresql://app:%s@db/shop": "swordfish",
        "Server=db;Pwd=%s;": "marlin",
        "My password is %s, why?": "hunter2",
        '{"api_key": "%s"} is refused, why?': "plainwords9",
    }
    rows = [
        {"question": said, "response": said, "history": [["user", said]], "liked": liked}
        for said in (text % secret for text, secret in secrets.items())
        for liked in [len(said) % 2 == 0]
    ]
    cases = imported(project, "log.jsonl", rows, *flags)
    written = (project.root / "cases.yaml").read_text()
    assert [secret for secret in secrets.values() if secret in written] == []
    assert len(cases) == len(secrets) and not any(case.answers for case in cases)


def test_masking_leaves_words_that_only_stand_near_a_secret_s_name():
    for text in (
        "Does the Basic plan have sk-learn, or internationalization_settings?",
        "Password: how do I reset it? Order AB12-CD34, error 0x8007",
    ):
        assert masked(text) == text


def test_quotes_are_dropped_only_where_a_tool_put_them_round_every_text(project):
    table = delimited([["input"], [json.dumps("Wann öffnet das Bad?")], [json.dumps('"Gym"?')]])
    assert {c.question for c in imported(project, "a.csv", table)} == {
        "Wann öffnet das Bad?",
        '"Gym"?',
    }
    typed = ['"exact words"', "pool", "gym"]
    cases = imported(project, "b.txt", "\n".join(typed), "--output", "b.yaml")
    assert {case.question for case in cases} == set(typed)


@pytest.mark.parametrize(
    "word", ["N/A", "null", "undefined", "[REDACTED]", "__REDACTED__", "{'messages': [{'cont…"]
)
def test_a_placeholder_is_no_question(project, word):
    project.write("log.csv", f"Trace ID,Inputs,Outputs\nt1,{word},At seven.\nt2,{word},At six.\n")
    project.rag_eval("cases", "import", "log.csv").refused("No question was found")


def test_the_sample_spans_frequent_and_rare_whatever_the_order():
    log = [LoggedQuestion(f"q{rank}") for rank in range(1, 900) for _ in range(max(300 // rank, 1))]
    log.append(LoggedQuestion("rejected", liked=False))
    cases, summary = import_cases(log, 30)
    assert (summary.logged, summary.distinct, len(cases)) == (len(log), 900, 30)
    assert {"q1", "q2", "q3", "rejected"} <= {case.question for case in cases}
    assert min(summary.tags["rare"], summary.tags["frequent"]) >= 9
    random.Random(0).shuffle(log)
    assert import_cases(log, 30)[0] == cases != import_cases(log, 30, seed=1)[0]
    later, _ = import_cases(log, 1000, known=cases)
    assert len({case.id for case in [*cases, *later]}) == len(later) + 30 == 900


def test_what_a_thumbs_up_labels():
    sources = (Source("gym", text="Towels are free."), Source("pool", text="It opens at seven."))
    liked = LoggedQuestion("When?", answer="At seven.", sources=sources, liked=True)
    assert import_cases([liked], 9)[0][0].relevant == {"pool": 1}
    for log in (
        [liked, LoggedQuestion("when", liked=False)],
        [LoggedQuestion("When?", answer="I don't know.", sources=sources, liked=True)],
        [LoggedQuestion("Who?", answer="Ask ann@example.org.", liked=True)],
    ):
        ((case,), _) = import_cases(log, 9)
        assert (case.answers, case.relevant, case.tags[-1]) == ((), {}, "to-review")


@pytest.mark.parametrize(
    ("name", "given", "votes"),
    [
        (
            "feedback",
            ["👍🏽", "Thumbs Down", "", "too slow", True],
            [True, False, None, None, True],
        ),
        ("vote", [1, 0], [True, False]),
        ("vote", ["+1", "0", "-1"], [True, None, False]),
        ("vote", ["1", "−1", "–1,0"], [True, False, False]),
        ("rating", [1, 3, 5], [False, None, True]),
        ("rating", [1, 1], [None, None]),
        ("rating", [4, 9], [None, None]),
        ("feedback", [1, 2], [None, None]),
        ("feedback", ['{"rating": "dislike"}'], [False]),
    ],
)
def test_votes_are_read_on_the_scale_of_their_column(name, given, votes):
    assert read_votes(name, given) == votes


def test_init_gives_imported_questions_a_gate_that_needs_no_label(project):
    imported(
        project, "log.txt", "\n".join(f"When does pool {number} open?" for number in range(12))
    )

    def init(source):
        with JsonServer(lambda call: (200, {"answer": "At seven.", "sources": [source]})) as server:
            done = project.rag_eval("init", "--url", server.url, "--force")
        assert done.code == 0, done.stderr
        return " ".join(done.stderr.split())

    assert "pass --corpus" in init({"id": "pool.md"})
    assert "pass --corpus" not in init({"id": "pool.md", "text": "The pool opens at seven."})
    with Evaluation(load_config(project.root)) as evaluation:
        (gate,) = evaluation.suites["rag"].scorer().suite.gates
    assert (gate.metric.name, gate.blocking) == ("assessed_relevance@10", True)


def test_mistakes_are_named_and_nothing_is_overwritten(project):
    project.write("log.csv", "when,was\n1,Pool?\n")
    command = ("cases", "import", "log.csv")
    project.rag_eval(*command).refused("'when', 'was'", "--column question=NAME")
    project.rag_eval(*command, "--column", "question=wos").refused("Did you mean 'was'")
    project.rag_eval(*command, "--column", "qestion=was").refused("Did you mean 'question'")
    assert project.rag_eval(*command, "--column", "question=was").code == 0
    project.rag_eval(*command, "--column", "question=was").refused("cases.yaml exists")
