"""Files as people save them."""

import datetime
import unicodedata

import pytest

from rag_eval_pipeline.records import Case
from rag_eval_pipeline_tests.support.golden_files import delimited, parquet, workbook, zipped

TABLE = [
    ["id", "question", "answer", "sources"],
    ["007", 'Où est le "café", Zoë?', "None", "café.md"],
    ["1e5", "Two\nlines?", "a; b", ""],
]
EXPECTED = [
    Case("007", 'Où est le "café", Zoë?', ("None",), {"café.md": 1}),
    Case("1e5", "Two\nlines?", ("a; b",)),
]
CLEAN = delimited(TABLE)
SAVED = {
    "clean": CLEAN,
    "mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.encode("cp1252"),
    "unicode text": delimited(TABLE, "\t").encode("utf-16"),
    "semicolons": delimited(TABLE, ";"),
    "excel's hint": "sep=;\r\n" + delimited(TABLE, ";"),
    "old mac": CLEAN.replace("\r\n", "\r").replace("\n", "\r"),
    "title": "Questions\nExported by,someone\n\n" + CLEAN,
    "padded title": delimited([["Golden set, v2", "", "", ""], *TABLE], ";"),
    "empty rows": delimited([[], TABLE[0], [""] * 4, TABLE[1], [" "], TABLE[2], []]),
    "stray spaces": delimited([[f" {cell}\xa0" for cell in row] for row in TABLE]),
    "spaces round quotes": CLEAN.replace(',"', ', "').replace('?",', '?" ,'),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "empty columns": delimited([["", *row, "", ""] for row in TABLE]),
    "joined files": delimited([*TABLE[:2], TABLE[0], TABLE[2]]),
    "header again in capitals": delimited([*TABLE[:2], map(str.upper, TABLE[0]), TABLE[2]]),
    "text formula": delimited([TABLE[0], ['="007"', *TABLE[1][1:]], TABLE[2]]),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_saved_table_reads_like_the_clean_one(files, how):
    assert files.cases("g.csv", SAVED[how]) == EXPECTED


def test_a_table_is_recognised_without_its_extension_or_in_a_zip(files):
    assert files.cases("export.txt", SAVED["unicode text"]) == EXPECTED
    assert files.cases("export", SAVED["title"], format="csv") == EXPECTED
    assert files.cases("g.zip", zipped({"g.csv": CLEAN})) == EXPECTED


def test_tab_separated_text_needs_no_quoting(files):
    cases = files.cases(
        "g.tsv", 'question\tanswer\n"Hamlet" is by whom?\t5" tall\n"Open\tb\nC?\tc\n'
    )
    assert [case.question for case in cases] == ['"Hamlet" is by whom?', '"Open', "C?"]


def test_a_value_that_is_a_column_name_is_not_taken_for_the_header(files):
    assert "'Wortlaut'" in files.refusal("g.csv", "Wortlaut,Art\nTee?,question\nKaffee?,question\n")


def test_all_problems_are_reported_at_once_with_their_lines(files):
    message = files.refusal(
        "g.csv",
        'question,answer,answerable\n"Two\nlines?",a,maybe\n,b,yes\nTea, or not?,c,yes\n'
        'Tea, or coffee?,d,\nFine?,e,no\n"Unclosed,f,yes\nSwallowed?,g,no\n',
    )
    assert "has 5 problems" in message
    for expected in (
        "2: 'answerable'",
        "4: the case has no",
        "5: 'yes' is beyond",
        "6: there are 4",
        "8: a quote",
    ):
        assert f"g.csv, line {expected}" in message


@pytest.mark.parametrize(
    "name", ["007", "1e5", "2026-07-12", "no", "12", "1.10", "0x1F", "12:30", "1_000", "true"]
)
def test_yaml_scalars_stay_as_typed(files, name):
    case = files.case(
        "g.yaml", f"- id: {name}\n  question: {name}\n  answer: {name}\n  relevant:\n    {name}: 2"
    )
    assert case == Case(name, name, (name,), {name: 2})


def test_yaml_filters_keep_their_types_and_merges_work(files):
    content = """
common: &common {tags: [a], answerable: no}
cases:
  - <<: *common
    question: A?
    tags: [b]
    filters: {year: 2026, live: true, code: 007, country: NO, version: 1.10}
"""
    case = files.case("g.yaml", content)
    assert case.filters == {
        "year": 2026,
        "live": True,
        "code": "007",
        "country": "NO",
        "version": "1.10",
    }
    assert (case.tags, case.answerable) == (("b",), False)


def test_yaml_text_cut_by_a_hash_is_warned_of(files):
    golden = files.golden("g.yaml", "- question: Is bug #12 fixed?\n  answer: x # fine\n")
    assert len(golden.warnings) == 1 and "line 1: what follows #" in golden.warnings[0]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("g.yaml", "- question: A?\n  answer: a\n  question: B?\n", "line 3: the key 'question'"),
        ("g.yaml", "- question: A?\n\tanswer: a\n", "line 2: not valid YAML"),
        ("g.yaml", "- question: A?\n  answers:\n  - Note: hot\n", "put quotes round"),
        ("g.yaml", "- question: !!python/object/apply:os.getcwd []\n", "line 1: the tag"),
        ("g.yaml", "- id:\xa0a\n  question: A?\n", "no-break space"),
        ("g.yaml", "&a [*a]", "names no earlier anchor"),
        ("g.yaml", "# nothing yet\n", "holds no cases"),
        (
            "g.json",
            '[\n{"question": "{["},\n{"question": "A?",\n "question": "B?"}]',
            "line 3: the key",
        ),
        ("g.json", '[{"question": "A?"},\n\n{"answer": {"text": "a"}}]', "line 3: the case has no"),
        ("g.json", '[{"question": "A?"},\n{"question"', "line 2: not valid JSON"),
        (
            "g.jsonl",
            '{"question": "A?"}\n{"question": \n"text"\n',
            "line 3: should be a JSON object",
        ),
        ("g.jsonl", '{"question": "A \\ud83d"}', "line 1: half of a character"),
        ("g.csv", "question,answer,answer\nA?,a,b\n", "'answer' appears 2 times"),
        ("g.csv", "question,answer\nA?,a\nanswer,question\nb,B?\n", "line 3: this is a second"),
        ("g.xlsx", "not a workbook", "cannot be read as a workbook"),
        ("g.parquet", "not parquet", "cannot be read as Parquet"),
        ("g.xls", "old", "Save g.xls as one of"),
        ("g.dat", "who knows", "Set `format`"),
    ],
)
def test_a_broken_file_is_refused_with_its_line_and_cause(files, name, content, expected):
    assert expected in files.refusal(name, content)


@pytest.mark.parametrize("name", ["g.json", "g.jsonl", "g.yaml"])
def test_deep_nesting_is_refused(files, name):
    content = '{"question": "A?", "x": ' + "[" * 100_000 + "]" * 100_000 + "}"
    assert "deeper than the limit of 64" in files.refusal(name, content)


def test_yaml_aliases_cannot_expand_without_bound(files):
    levels = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12)]
    content = "\n".join(["l0: &l0 [x]", *levels, "cases: [{question: A?, x: *l12}]"])
    assert "aliases expand past the limit" in files.refusal("g.yaml", content)


def test_json_and_json_lines_are_read_under_either_extension(files):
    lines = '{"id": 1, "question": "A?", "answer": NaN}\n\n{"id": 2.0, "question": "B?"}\n'
    expected = [Case("1", "A?"), Case("2", "B?")]
    assert files.cases("g.jsonl", lines) == files.cases("g.json", lines) == expected
    assert files.cases("g.jsonl", f"```json\n{lines}```\n") == expected
    assert files.cases("h.jsonl", [{"id": 1, "question": "A?"}]) == expected[:1]


def test_spreadsheet_cells_read_as_they_are_shown(files):
    def dress(book):
        book["Cases"]["A5"].number_format = "000"
        book["Cases"]["C5"].number_format = "0%"
        book["Cases"].merge_cells("D4:D5")

    rows = [
        ["Golden set"],
        [],
        TABLE[0],
        [12.0, "A?", datetime.datetime(2026, 7, 12), 12],
        [7, "B?", 0.07],
        ["1e5", "Two_x000D_\nlines?", "NA", "007"],
    ]
    assert files.cases("g.xlsx", workbook(dress, Notes=[["Read me"]], Cases=rows)) == [
        Case("12", "A?", ("2026-07-12",), {"12": 1}),
        Case("007", "B?", ("7%",), {"12": 1}),
        Case("1e5", "Two\nlines?", ("NA",), {"007": 1}),
    ]


def test_spreadsheet_cells_without_a_sound_value_are_refused(files):
    rows = [TABLE[0], [1, "A?", "=1+1"], [2, "B?", "#REF!"], [12345678901234567890, "C?"]]
    message = files.refusal("g.xlsx", workbook(Cases=rows))
    for expected in ("C2: its formula was never", "C3: holds the error #REF!", "lost digits"):
        assert expected in message


def test_sheets_with_like_columns_are_one_set(files):
    pool = [["Pool"], ["ID", "Question", "Answer"], [1, "When?", "At 7"], [None, "Total", 1]]
    gym = [["answer", "question", "id", "owner"], ["Roof", "Where?", 1, "Zoë"]]
    cases = files.cases("g.xlsx", workbook(**{"Pool, spa": pool, "Gym": gym, "Notes": [["Hi"]]}))
    assert [(case.id, case.question, case.answers, case.tags) for case in cases] == [
        ("Pool, spa/1", "When?", ("At 7",), ("Pool, spa",)),
        ("Gym/1", "Where?", ("Roof",), ("Gym",)),
    ]
    other = [["question", "sources"], ["Why?", "a.md"]]
    assert "could be meant" in files.refusal("g.xlsx", workbook(Gym=gym, Other=other))


@pytest.mark.parametrize(
    "footer",
    [
        [["", "Average", "", "0,75", "FALSE"]],
        [["Total (n=2)", "", "", "75%", ""], ["", "MRR@10", "", "0.5", ""]],
        [["", "平均", "", "0.75", ""]],
        [["", "", "", "0.75", ""]],
    ],
)
def test_a_footer_is_no_case(files, footer):
    rows = [["1", "Average", "12", "1", "no"], ["2", "Total revenue", "12", "0.5", "no"]]
    header = ["id", "question", "answer", "mrr", "is_unanswerable"]
    cases = files.cases("g.csv", delimited([header, *rows, *footer]))
    assert [case.question for case in cases] == ["Average", "Total revenue"]


def test_several_sheets_of_cases_need_a_choice(files):
    content = workbook(Old=TABLE[:2], New=TABLE)
    assert "'Old', 'New'" in files.refusal("g.xlsx", content)
    assert files.cases("g.xlsx", sheet="New") == EXPECTED
    assert "Did you mean 'New'" in files.refusal("g.xlsx", sheet="new2")


def test_parquet_structs_do_not_lend_rows_each_others_keys(files):
    rows = [
        {"id": 1.0, "question": "A?", "relevant": {"a": 2}, "filters": {"year": 2026}},
        {"id": 2.0, "question": "B?", "relevant": {"b": 0}, "filters": {"kind": "faq"}},
    ]
    assert files.cases("g.parquet", parquet(rows)) == [
        Case("1", "A?", relevant={"a": 2}, filters={"year": 2026}),
        Case("2", "B?", relevant={"b": 0}, filters={"kind": "faq"}),
    ]


def test_rows_and_keys_that_are_probably_not_cases_are_warned_of(files):
    golden = files.golden("g.csv", "question,answer\nA?,a\n# old ones\nTotal,1\n")
    assert [case.question for case in golden.cases] == ["A?"]
    assert "line 3: taken for a comment" in golden.warnings[0]
    assert "line 4: this sums up the table" in golden.warnings[1]
    golden = files.golden("g.yaml", "doctype: faq\ncases: [{question: A, answer: a}]")
    assert "'doctype' applies to no case" in golden.warnings[0]


def test_yaml_text_cut_by_a_comma_is_warned_of(files):
    content = "- {question: A, answers: [a, b, c], id: x}\n- {question: Tea, or coffee, id: y}\n"
    [warning] = files.golden("g.yaml", content).warnings
    assert "line 2: within braces, a comma" in warning
