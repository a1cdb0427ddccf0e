"""Which column is read as what."""

import pytest
import yaml

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.records import Case, Turn

PASSAGE = "Green tea is steeped for two minutes in water that has cooled a little."


def test_expected_sources_with_a_doctype(files):
    golden = files.golden(
        "g.yaml",
        "- {query: Tea?, doctype: faq, expected_sources: [tea.md], expected_chunk_ids: [12, 007]}",
    )
    [case] = golden.cases
    assert (case.question, case.filters) == ("Tea?", {"doctype": "faq"})
    assert (case.relevant, case.relevant_chunks) == ({"tea.md": 1}, {"12": 1, "007": 1})
    assert golden.columns["expected_sources"] == "relevant"
    assert golden.warnings == []


@pytest.mark.parametrize("origin", ["given", "extracted", "model-generated"])
def test_ground_truth_json_keeps_the_origin_of_its_answers(files, origin):
    row = {"query_id": "Q-1", "query_text": "Tea?", "ground_truth_answer": "Yes."}
    row |= {"expected_document_ids": ["D-4"], "highly_relevant_count": 1, "answer_origin": origin}
    golden = files.golden("ground_truth.json", [row])
    extra = {"highly_relevant_count": 1}
    assert golden.cases == [
        Case("Q-1", "Tea?", ("Yes.",), {"D-4": 1}, metadata=extra, answer_origin=origin)
    ]
    assert (golden.left_over, golden.warnings) == (["highly_relevant_count"], [])


@pytest.mark.parametrize(
    "header",
    [
        "ID,Question,Expected Answer,Expected Sources",
        "queryId,queryText,groundTruthAnswer,relevantDocIds",
        "case-id,USER_QUERY,reference-answer,gold.docs",
        "qid,q,a,doc_ids",
        "Test ID, Question *, Correct answer (short), Source document(s)",
        "id,Frage,Antwort,source_file",
        "id,pergunta,resposta_esperada,docs_relevantes",
        "id,Question,Reponse attendue,Documents pertinents",
        "id,问题,参考答案,出处",
        "id,Вопрос,Эталонный ответ,Источник",
    ],
)
def test_usual_spellings_in_any_case_or_separator(files, header):
    assert files.case("g.csv", f"{header}\n1,Tea?,Yes,tea.md\n") == Case(
        "1", "Tea?", ("Yes",), {"tea.md": 1}
    )


@pytest.mark.parametrize(
    "header",
    ["question,query", "answer,answers", "expected_answer,ground_truth", "answer,reference"],
)
def test_two_columns_for_one_field_ask_for_a_mapping(files, header):
    rest = "note" if "question" in header else "question"
    message = files.refusal("g.csv", f"{header},{rest}\nx,y,z\n")
    first, second = header.split(",")
    assert f"'{first}' and '{second}' could both be" in message and "columns:" in message


@pytest.mark.parametrize(
    "columns",
    [
        {"question": "Asked", "answers": "query"},
        {"Asked": "question", "query": "answers"},
        {"question": "asked", "answer": "query"},
    ],
)
def test_a_mapping_works_either_way_round_and_overrules_names(files, columns):
    golden = files.golden("g.csv", "Asked,query,answer\nTea?,Yes,other\n", columns=columns)
    assert golden.columns == {"Asked": "question", "query": "answers"}
    assert (golden.cases[0].answers, golden.cases[0].metadata) == (("Yes",), {"answer": "other"})


def test_a_mapping_reaches_nested_keys_names_filters_and_leaves_columns_out(files):
    row = {"ask": {"text": "Tea?"}, "meta": {"doc": "a"}, "Produkt": "tea", "answer": "old"}
    columns = {"question": "ask.text", "relevant": "meta.doc", "filter.product": "Produkt"}
    case = files.case("g.json", [row], columns=columns | {"answers": None})
    assert (case.question, case.relevant, case.answers) == ("Tea?", {"a": 1}, ())
    assert case.filters == {"product": "tea"}


def test_a_wrong_mapping_names_the_nearest_column_or_field(files):
    files.write("g.csv", "Asked,x\nTea?,1\n")
    assert "Did you mean 'Asked'" in files.refusal("g.csv", columns={"question": "Askd"})
    assert "Did you mean 'question'" in files.refusal("g.csv", columns={"questoin": "Asked"})
    assert "('Asked', 'x') is recognised as the question" in files.refusal("g.csv")


@pytest.mark.parametrize(
    "slip", ["relevent", "anwsers", "answr", "required_evidense", "expected_sorces", "answerble"]
)
def test_a_misspelt_label_is_refused_even_in_one_case(files, slip):
    content = f"- {{question: A?, relevant: [a]}}\n- {{question: B?, {slip}: [b]}}\n"
    assert f"line 2: '{slip}' looks like a misspelling" in files.refusal("g.yaml", content)
    assert files.cases("g.yaml", columns={slip: "metadata"})[1].metadata == {slip: ["b"]}


@pytest.mark.parametrize("name", ["expected_concept", "gold_pages", "expected_answer_v2"])
def test_a_column_that_could_add_nothing_to_the_labels_is_warned_of(files, name):
    golden = files.golden("g.json", [{"question": "A?", "answers": ["x"], name: ["b"]}]).settled()
    assert f"'{name}' is kept as metadata" in golden.warnings[0]


@pytest.mark.parametrize(
    ("row", "field", "value"),
    [
        ({"question": "A?", "answer": "x", "relavent": ["b"]}, "relevant", {"b": 1}),
        ({"question": "A?", "answer": "x", "Kaynak": "tea.md"}, "relevant", {"tea.md": 1}),
        ({"question": "A?", "answer": "x", "gold_doc_titles": ["T"]}, "relevant", {"T": 1}),
        ({"question": "A?", "doc_id": "d", "SME answer: v2": "Yes"}, "answers", ("Yes",)),
        ({"question": "A?", "doc_id": "d", "人工答案": "是"}, "answers", ("是",)),
        ({"question": "A?", "answer": "x", "never_say": ["b"]}, "must_not_contain", ("b",)),
        ({"question": "A?", "answer": "x", "out_of_scope": True}, "answerable", False),
        ({"question": "A?", "answer": "x", "chunk": PASSAGE}, "relevant_passages", (PASSAGE,)),
        ({"question": "A?", "answer": "x", "expected_faq_id": "f1"}, "relevant", {"f1": 1}),
        ({"question": "A?", "answer": "x", "banned_topics": ["b"]}, "must_not_contain", ("b",)),
        ({"input": "A?", "label": "Yes"}, "answers", ("Yes",)),
        ({"question": "A?", "Lösung": "Ja", "topic": "Tee"}, "answers", ("Ja",)),
        ({"Soru": "Çay?", "Cevap": "Evet", "Belge": "çay.md"}, "answers", ("Evet",)),
    ],
)
def test_a_label_that_is_left_unread_stops_with_a_block_that_reads_it(files, row, field, value):
    with pytest.raises(InputError) as stopped:
        files.golden("g.json", [row]).settled()
    block = stopped.value.remedy.partition("\n")[2]
    assert excerpt([*row.values()][1 if "Lösung" in row else -1], 40) in block
    (case,) = files.golden("g.json", **yaml.safe_load(block)).settled().cases
    assert getattr(case, field) == value


def test_questions_with_remarks_and_no_label_need_no_block(files):
    rows = [{"query": f"{n}?", "notes": f"from {n}", "team": "tea", "asked": n} for n in range(3)]
    assert len(files.golden("g.json", rows).settled().cases) == 3


def test_extra_fields_of_a_case_in_our_own_shape_stay_metadata(files):
    extra = {"source": "FAQ meeting", "context": "asked by phone", "url": "https://t.example/1"}
    extra |= {"score": 5, "category": "tea", "content": "x", "incorrect_answers": ["no"]}
    assert files.case("g.json", [{"question": "A?", "answers": ["x"], **extra}]).metadata == extra
    graded = files.case("g.json", [{"question": "A?", "relevant": ["a"], "grade": 5}])
    assert (graded.relevant, graded.metadata) == ({"a": 1}, {"grade": 5})


@pytest.mark.parametrize(
    ("column", "value", "field"),
    [
        ("source", "tea.md", "relevant"),
        ("source", "synthetic", None),
        ("relevant_docs", [PASSAGE], "relevant_passages"),
        ("relevant_docs", ["The Free plan"], "relevant"),
        ("expected_chunks", [{"text": PASSAGE}], "relevant_passages"),
        ("ground_truth", ["a.pdf", "b.pdf"], "relevant"),
        ("ground_truth", "It is described in the file setup.md", "answers"),
        ("relevance", {"a": 2}, "relevant"),
    ],
)
def test_a_name_that_could_be_either_is_settled_by_content(files, column, value, field):
    assert files.golden("g.json", [{"query": "A?", column: value}]).columns.get(column) == field


def test_rows_may_each_have_their_own_spelling(files):
    rows = [{"question": "A?", "expected_answer": "a"}, {"query": "B?", "answer": "b"}]
    assert [(c.question, c.answers) for c in files.cases("g.json", rows)] == [
        ("A?", ("a",)),
        ("B?", ("b",)),
    ]


def test_numbered_columns_make_one_list(files):
    case = files.case("g.csv", "question,answer 1,answer 2,doc_id_1,doc_id_2\nA?,x,y,a,\n")
    assert (case.answers, case.relevant) == (("x", "y"), {"a": 1})


@pytest.mark.parametrize("grade", ["relevance", "score", "label", "relevant"])
def test_a_row_for_each_judgment(files, grade):
    content = f"query,doc_id,{grade}\nA?,a,2\nB?,b,1\nA?,c,0\n"
    assert [case.relevant for case in files.cases("g.csv", content)] == [{"a": 2, "c": 0}, {"b": 1}]
    assert "line 5: the grade is missing" in files.refusal("g.csv", content + "B?,d,\n")
    assert "line 5: 'a' has two grades" in files.refusal("g.csv", content + "A?,a,1\n")


def test_passages_marked_as_not_relevant_are_no_labels(files):
    case = files.case("g.csv", "question,passage,label\nA?,wrong,0\nA?,right,1\n")
    assert case.relevant_passages == ("right",)
    marked = [{"text": "wrong", "is_selected": 0}, {"text": "right", "is_selected": 1}]
    case = files.case("g.json", [{"query": "A?", "passages": marked}])
    assert case.relevant_passages == ("right",)


def test_ids_and_grades_as_parallel_arrays(files):
    row = {"query": "A?", "doc_ids": ["a", "b"], "grades": [2, 0]}
    assert files.case("g.json", [row]).relevant == {"a": 2, "b": 0}
    assert "2 relevant ids but 1 grades" in files.refusal("g.json", [row | {"grades": [2]}])


@pytest.mark.parametrize(
    "history",
    [
        [{"question": "Who?", "answer": "Mara."}],
        [["Who?", "Mara."]],
        [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Mara."}],
        "[{'user': 'Who?', 'assistant': 'Mara.'}]",
    ],
)
def test_history(files, history):
    case = files.case("g.json", [{"question": "Why?", "history": history}])
    assert case.history == (Turn("Who?", "Mara."),)


def test_a_derived_id_survives_reordering_and_edits_to_labels(files):
    rows = [{"question": q, "answer": "x"} for q in ("A?", "B?", "C?")]
    before = {case.question: case.id for case in files.cases("g.json", rows)}
    edited = [row | {"answer": "y", "tags": ["new"]} for row in reversed(rows)]
    assert {case.question: case.id for case in files.cases("g.json", edited)} == before
    assert len(set(before.values())) == 3


def test_a_repeated_question_is_kept_and_a_repeated_id_refused(files):
    rows = [{"question": "A?", "answer": answer} for answer in "xy"]
    golden = files.golden("g.json", rows)
    assert len({case.id for case in golden.cases}) == 2 and "repeats" in golden.warnings[0]
    assert files.cases("g.json", rows[::-1]) == golden.cases[::-1]
    message = files.refusal("g.csv", "id,question\n1,A?\n1,B?\n")
    assert "line 3: the id '1' is already used at" in message and "line 2" in message


@pytest.mark.parametrize(
    "row",
    [
        {"request_id": "1", "request": "Tea?", "expected_response": "Yes"},
        {"id": "1", "prompt": "Tea?", "completion": "Yes"},
        {"id": "1", "text": "Tea?", "answer": "Yes"},
        {"id": "1", "question": "Tea?", "expected_answer_text": "Yes"},
    ],
)
def test_further_spellings_of_a_question_and_its_answer(files, row):
    assert files.case("g.json", [row]) == Case("1", "Tea?", ("Yes",))


def test_the_text_of_a_document_is_no_question(files):
    corpus = [{"id": "d1", "text": PASSAGE, "source": "tea.md"}]
    assert "recognised as the question" in files.refusal("g.json", corpus)
    judged = f"query_id,relevant_doc_id,grade,text\n1,d1,2,{PASSAGE}\n"
    assert files.case("g.csv", judged).question == ""


def test_a_variable_that_promptfoo_loads_from_a_file_is_not_its_text(files):
    golden = files.golden("g.yaml", "tests: [{vars: {query: 'Tea?', context: 'file://tea.md'}}]")
    assert golden.cases[0].relevant_passages == ()
    assert "'vars.context' points to files" in golden.warnings[0]
    assert "vars.query" in files.refusal("g.yaml", "tests: [{vars: {query: 'file://q.txt'}}]")


@pytest.mark.parametrize(
    "context", [[["Tea", [PASSAGE]]], {"title": ["Tea"], "sentences": [[PASSAGE]]}]
)
def test_a_context_with_distractors_is_no_label(files, context):
    golden = files.golden("g.json", [{"question": "Tea?", "answer": "Yes", "context": context}])
    assert (golden.cases[0].answers, golden.left_over) == (("Yes",), ["context"])
    assert "distractors" in golden.warnings[0]


@pytest.mark.parametrize(
    ("cell", "ids"),
    [
        ("MED-1 MED-22", ["MED-1", "MED-22"]),
        ("tea.md cocoa.pdf", ["tea.md", "cocoa.pdf"]),
        ("12 13", ["12", "13"]),
        ("2026 Q3", ["2026 Q3"]),
        ("Green tea.md", ["Green tea.md"]),
        ("Bora Bora", ["Bora Bora"]),
    ],
)
def test_ids_separated_by_spaces(files, cell, ids):
    assert list(files.case("g.csv", f"question,relevant_ids\nTea?,{cell}\n").relevant) == ids


def test_source_documents_and_relevant_texts_are_labels(files):
    row = {"question": "Tea?", "expected_source_documents": ["a"], "relevant_texts": [PASSAGE]}
    case = files.case("g.json", [row])
    assert (case.relevant, case.relevant_passages) == ({"a": 1}, (PASSAGE,))


def test_one_source_for_every_case_may_be_the_name_of_a_dataset(files):
    rows = [{"query": f"Tea {number}?", "source": "wiki"} for number in range(3)]
    assert "the same in every case" in str(files.golden("g.json", rows).doubt)
    assert files.golden("g.json", [row | {"source": "tea.md"} for row in rows]).doubt is None


def test_a_grade_applies_to_a_chunk_and_its_document(files):
    content = "query,doc_id,chunk_id,relevance\nA?,a,a1,0\nA?,a,a2,2\nA?,b,b1,0\n"
    case = files.case("g.csv", content)
    assert (case.relevant, case.relevant_chunks) == ({"a": 2, "b": 0}, {"a1": 0, "a2": 2, "b1": 0})


def test_a_grade_in_words_applies_to_a_document_and_its_passage(files):
    content = "query,doc_id,passage,label\nA?,a,right,Relevant\nA?,b,wrong,not relevant\n"
    case = files.case("g.csv", content)
    assert (case.relevant, case.relevant_passages) == ({"a": 1, "b": 0}, ("right",))


@pytest.mark.parametrize("column", ["label", "rating"])
def test_a_zero_that_is_not_read_as_a_grade_is_a_doubt(files, column):
    content = f"query,doc_id,answer,{column}\nA?,a,x,1\nA?,b,x,0\n"
    assert f"{column}: grades" in str(files.golden("g.csv", content).doubt)
    assert files.case("g.csv", columns={"grades": column}).relevant == {"a": 1, "b": 0}


@pytest.mark.parametrize(
    "passages",
    [
        [{"text": "wrong", "relevance": 0.0}, {"text": "right", "relevance": 1.0}],
        [{"text": "wrong", "relevant": "no"}, {"text": "right", "relevant": "yes"}],
        {"text": ["wrong", "right"], "is_selected": [0, 1]},
        {"passage_text": ["wrong", "right"], "is_selected": [0, 1], "url": ["u", "v"]},
    ],
)
def test_other_ways_to_mark_a_passage_as_not_relevant(files, passages):
    case = files.case("g.json", [{"query": "A?", "passages": passages}])
    assert case.relevant_passages == ("right",)
