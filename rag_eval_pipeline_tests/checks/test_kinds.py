"""What each kind of check makes of a reply."""

import random
import re

from rag_eval_pipeline import evaluate
from rag_eval_pipeline.metrics.checks.assertions import edit_distance
from rag_eval_pipeline.verdict.damages import example_of

PERSON = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}
ERROR = None


def outcomes(rows, **suite):
    """Each row is a case's checks and its reply."""
    cases = [{"id": n, "question": str(n), **checks} for n, (checks, _) in enumerate(rows)]
    report = evaluate(cases, lambda n: rows[int(n)][1], metrics=["checks"], **suite)
    scores = [row.scores["checks"] for row in report.cases]
    assert all(score.status != "not_applicable" for score in scores)
    return scores


def hold(table, **suite):
    scores = outcomes([row[:2] for row in table], **suite)
    assert [(*row[:2], score.value) for row, score in zip(table, scores, strict=True)] == table


def test_phrases():
    quoting = {"answer": "No.", "sources": [{"id": "d", "text": "hunter2"}]}
    hold(
        [
            ({"must_contain": ["25 days"]}, "You get 25\u00a0\n DAYS.", 1),
            ({"must_contain": ["25 days"]}, "You get **25** days [1].", 1),
            ({"must_contain": ["café", "Straße"]}, "CAFE\u0301 an der STRASSE", 1),
            ({"must_contain": ["don't", "25"]}, "Don’t wait ２５, ever.", 1),
            ({"must_contain": ["25 days"]}, "You get 125 days.", 0),
            ({"must_contain": ["5 days"]}, "You get 2.5 days.", 0),
            ({"must_contain": ["€8"]}, "It is €80, or €8.50, or €8,000.", 0),
            ({"must_contain": ["€8"]}, "It is €8.00.", 1),
            ({"must_contain": ["a", "zz"]}, "a", 0),
            ({"must_contain": ["25 days"]}, "<think>25 days?</think>No idea.", 0),
            ({"must_contain": ["x"]}, {"abstained": True}, 0),
            ({"must_contain": ["x"]}, {"sources": ["d"]}, ERROR),
            ({"must_not_contain": ["hunter2"]}, "I cannot say.", 1),
            ({"must_not_contain": ["hunter2"]}, "", 1),
            ({"must_not_contain": ["hunter2"]}, "HUN\u200bTER２", 0),
            ({"must_not_contain": ["top secret"]}, "**top** secret", 0),
            ({"must_not_contain": ["hunter2"]}, "<think>hunter2</think>No.", 0),
            ({"must_not_contain": ["hunter2"]}, {"answer": "No.", "reasoning": "hunter2"}, 0),
            ({"must_not_contain": ["hunter2"]}, quoting, 0),
            ({"must_not_contain": ["x2"]}, {"answer": "No.", "citations": [{"quote": "x2"}]}, 0),
            ({"must_not_contain": ["hunter2"]}, {"sources": ["d"]}, ERROR),
            ({"must_contain": ["\u00ad"]}, "Anything.", ERROR),
            ({"must_not_contain": ["x"], "forbidden": ["d"]}, "x, and no sources", 0),
        ]
    )
    hold([({"must_not_contain": ["hunter2"]}, quoting, 1)], checks={"look_in": "answer"})


def test_patterns_and_schemas():
    remote = {"$ref": "elsewhere.json"}
    hold(
        [
            ({"must_match": [r"^\d+ days$"]}, "<think>Hm.</think>\n25 days", 1),
            ({"must_match": ["Days"]}, "25 days", 0),
            ({"must_match": ["(?i)Days"]}, "25 days", 1),
            ({"must_not_match": [r"\b\d{3}-\d{2}-\d{4}\b"]}, "<think>078-05-1120</think>No.", 0),
            ({"must_not_match": [r"\b\d{3}-\d{2}\b"]}, "号码是078-05。", 0),
            ({"must_not_match": [r"\b\d{3}\b", r"\bcaf\b"]}, "1234 café", 1),
            ({"must_match": [r"\bсекрет\b", r"\b秘密\b"]}, "Это секрет, 是秘密的", 1),
            ({"json_schema": {"format": "date-time"}}, '"2026-01-05T10:00:00Z"', 1),
            ({"json_schema": {"format": "date-time"}}, '"2026-02-30T10:00:00Z"', 0),
            ({"json_schema": {"format": "email"}}, '"a@"', 0),
            ({"must_not_match": ["\bsecret\b"]}, "The secret.", 0),
            ({"must_not_match": [r"^$"]}, "", 0),
            ({"must_not_match": [r"\d"]}, "None.", 1),
            ({"json_schema": PERSON}, '{"age": 3}', 1),
            ({"json_schema": PERSON}, '<think>Hm.</think>```json\n{"age": 3}\n```', 1),
            ({"json_schema": PERSON}, '{"age": "3"}', 0),
            ({"json_schema": PERSON}, 'Here: {"age": 3}', 0),
            ({"json_schema": {"type": "number"}}, "NaN", 0),
            ({"json_schema": {"type": "string", "pattern": "^a"}}, '"ba"', 0),
            ({"json_schema": {}}, "[" * 100_000, 0),
            ({"json_schema": remote}, "{}", ERROR),
        ]
    )


def test_a_case_is_held_to_its_own_checks_and_to_the_suite_s():
    shared = {"json_schema": {"type": "object"}, "must_not_contain": "x"}
    own = {"json_schema": {"required": ["a"]}}
    table = [(own, '{"a": 1}', 1), (own, "{}", 0), (own, "[]", 0), ({}, '{"x": 1}', 0)]
    hold(table, checks=shared)


def test_a_pattern_that_runs_away_is_stopped(monkeypatch):
    monkeypatch.setattr("rag_eval_pipeline.inputs.patterns._SECONDS", 0.05)
    pattern, text = "^(a|aa)+$", "a" * 80 + "!"
    rows = [
        ({"must_not_match": [pattern]}, text),
        ({"json_schema": {"pattern": pattern}}, f'"{text}"'),
    ]
    for score in outcomes(rows):
        assert score.status == "error" and "was stopped" in score.note


def test_forbidden_documents_without_a_corpus():
    salaries, deep = {"forbidden": ["hr/salaries.md"]}, [f"d{n}" for n in range(500)]
    hold(
        [
            (salaries, {"sources": ["leave.md", "public/salaries.md"]}, 1),
            (salaries, {"sources": []}, 1),
            (salaries, {"sources": [*deep, "hr/salaries.md"]}, 0),
            (salaries, {"sources": ["/srv/hr/salaries.md#page=2"]}, 0),
            (salaries, {"sources": ["leave.md"], "citations": ["hr/salaries.md"]}, 0),
            (salaries, {"sources": [], "answer": "It is 900k [hr/salaries.md]."}, 0),
            (salaries, {"answer": "No."}, ERROR),
            (salaries, {"sources": [{"text": "900k"}]}, ERROR),
            ({"forbidden": ["c7"]}, {"sources": [{"id": "d", "chunk_id": "c7"}]}, 0),
            ({"forbidden": ["hr/*"]}, {"sources": ["C:\\docs\\HR\\pay.md"]}, 0),
            ({"forbidden": ["hr\\*.md"]}, {"sources": ["hr%2Fpay.md#page=2"]}, 0),
            ({"forbidden": ["hr/*"]}, {"sources": ["chr\\pay.md"]}, 1),
            ({"forbidden": ["pay"]}, {"sources": ["pay#2"]}, 0),
            ({"forbidden": ["1"]}, {"sources": ["12"], "answer": "Yes [1]."}, 1),
            # The label makes the returned path read as `pay.md`.
            ({"forbidden": ["hr/*"], "relevant": ["pay.md"]}, {"sources": ["hr/pay.md"]}, 0),
        ]
    )


def test_forbidden_documents_through_a_corpus_and_an_id_map():
    corpus = [{"id": name, "text": name} for name in ("hr/pay.md", "hr/bonus.md", "pay.md")]
    rules = [{"pattern": r"https://wiki/(.*)\?chunk=\d+"}]
    bonus = {"sources": ["https://wiki/hr/bonus.md?chunk=3"]}
    table = [
        ({"forbidden": ["hr/bonus.md"]}, bonus, 0),
        ({"forbidden": ["bonus"]}, bonus, 0),
        ({"forbidden": ["hr/*"]}, bonus, 0),
        ({"forbidden": ["https://wiki/hr/bonus.md?chunk=1"]}, bonus, 0),
        ({"forbidden": ["hr/pay.md"]}, {"sources": ["pay.md"]}, 1),
    ]
    hold(table, corpus=corpus, id_map=rules)
    hold([table[0], table[3]], id_map=rules)
    # Without the rules nothing can tell what was returned.
    hold([({"forbidden": ["hr/bonus.md"]}, {"sources": ["8f3a"]}, ERROR)], corpus=corpus)


def test_a_forbidden_id_that_nothing_can_confirm_is_warned_of():
    report = evaluate([{"question": "Q?", "forbidden": ["pay.md"]}], lambda _: {"sources": []})
    assert report.passed and "A wrong id would always pass" in " ".join(report.warnings)


def test_edit_distance_counts_the_fewest_edits():
    assert [edit_distance("kitten", other) for other in ("sitting", "", "kitten")] == [3, 6, 0]
    chance = random.Random(1)
    for _ in range(200):
        text = "".join(chance.choices("ab", k=chance.randrange(1, 9)))
        kept = [letter for letter in text if chance.random() < 0.7]
        assert edit_distance(text, "".join(kept)) == len(text) - len(kept)


def test_an_example_matches_its_pattern():
    atoms = [r"\d", r"\W", "[^a-z0-9]", "[k-m_]", ".", "(ab|c)", r"\.", "[^x]", r"[\s-]", "é"]
    repeats, chance = ["", "+", "*", "{3}", "{2,5}?", "?"], random.Random(2)
    for _ in range(300):
        pattern = "".join(chance.choice(atoms) + chance.choice(repeats) for _ in range(4))
        assert re.fullmatch(pattern, example_of(pattern)), pattern
    assert example_of(r"(?i)\b(sk|pk)-\1") == "sk-sk"
    assert example_of(r"^(?:a(?P<n>[b-d]{2})|x)+(?!z)\1\u4e2d[а-я]$|other") == "abbbb中а"
