import pytest

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.cases import CasesOptions
from rag_eval_pipeline.inputs.editing import GoldenFile
from rag_eval_pipeline.records import Case

NEW = Case("007", "Où: #1?", relevant={"no": 1})
BLOCK = "- id: '007'\n  question: 'Où: #1?'\n  relevant:\n  - 'no'\n"
INDENTED = "".join(f"  {line}\n" for line in BLOCK.splitlines())


def opened(files, content):
    return GoldenFile(files.write("g.yaml", content), CasesOptions(source="g.yaml"))


@pytest.mark.parametrize(
    ("before", "added", "after"),
    [
        ("# Ours\n- question:   A?  # why\n", BLOCK, ""),
        ("- question: A?", "\n" + BLOCK, ""),
        (
            "cases:\n  - question: 茶?\n    # its own\n",
            INDENTED,
            "\n# About the owner\nowner: me\n",
        ),
        ("cases:\n- question: |\n    A?\n    # text\n", BLOCK, "owner: me"),
        ("cases:\n  - {question: A?} # why\n", INDENTED, "  # - question: old\n"),
        ("cases:\n  -\n    question: A?\n", INDENTED, "...\n"),
        (
            "[{question: A?}",
            ', {"id": "007", "question": "Où: #1?", "relevant": ["no"]}',
            "] # end\n",
        ),
        ("cases: # none yet\n", INDENTED, "owner: me\n"),
        ("# Nothing yet\n", "cases:\n" + INDENTED, ""),
    ],
)
def test_only_the_new_case_is_inserted(files, before, added, after):
    golden = opened(files, before + after)
    assert golden.append(NEW) == NEW
    assert golden.path.read_bytes().decode() == before + added + after


@pytest.mark.parametrize("content", ["cases: []  # none\n", "[]"])
def test_an_empty_list_is_filled(files, content):
    opened(files, content).append(NEW)
    assert files.cases("g.yaml") == [NEW]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encoding_line_endings_and_spellings_are_kept(files, encoding):
    before = "# café\r\n- query: A?\r\n  expected_sources: [a]\r\n  truth: x\r\n".encode(encoding)
    golden = opened(files, before)
    added = golden.append(Case("", "茶?", ("No",), {"b": 1}))
    content = golden.path.read_bytes()
    assert content.startswith(before)
    assert content.decode(encoding).endswith("  truth: 'No'\r\n  expected_sources:\r\n  - b\r\n")
    assert files.cases("g.yaml")[1] == added and added.question == "茶?"


def test_a_case_that_would_not_read_back_changes_nothing(files):
    for content, cause in (
        ("- {id: '007', question: A?}\n", "already used"),
        ("a: {question: A?}\n", "not a list"),
    ):
        golden = opened(files, content)
        with pytest.raises(InputError, match=cause):
            golden.append(NEW)
        assert golden.path.read_text() == content


def test_an_edit_made_meanwhile_is_not_overwritten(files):
    golden = opened(files, "- question: A?\n")
    files.write("g.yaml", "- question: Edited?\n")
    with pytest.raises(InputError, match="changed meanwhile"):
        golden.append(NEW)
    assert files.case("g.yaml").question == "Edited?"


@pytest.mark.parametrize(
    ("name", "before", "added"),
    [
        ("g.csv", "Title\r\nID;Query;Sources\r\n1;A?;a\r\n", "007;Où: #1?;no\r\n"),
        ("g.csv", 'sources,note,question,id\na,"x\ny",A?,1', "\nno,,Où: #1?,007\n"),
        ("g.tsv", "id\tquery\tdoc_ids\n", "007\tOù: #1?\tno\n"),
        ("g.csv", "", "id,question,relevant\n007,Où: #1?,no\n"),
        (
            "g.jsonl",
            '{"id": 1, "query": "A?"}\n',
            '{"id": "007", "query": "Où: #1?", "relevant": ["no"]}\n',
        ),
    ],
)
def test_a_row_is_added_in_the_table_s_own_form(files, name, before, added):
    path = files.write(name, before.encode("utf-8-sig" if "\r" in before else "utf-8"))
    assert GoldenFile(path, CasesOptions(source=name)).append(NEW) == NEW
    assert path.read_bytes().decode("utf-8-sig") == before + added
    assert [file.name for file in files.root.iterdir()] == [name]


def test_a_table_gains_the_columns_that_a_case_needs(files):
    path, case = files.write("g.csv", "question\nA?\n"), Case("", "B?", ("x, y",), {"a": 2, "b": 1})
    added = GoldenFile(path, CasesOptions(source="g.csv")).append(case)
    assert (added.answers, added.relevant) == (case.answers, case.relevant)
    assert path.read_text().startswith("question,answers,relevant\nA?\n")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.yaml", "# on a.md\n- {question: 'In a.md?', relevant: [%s, aa.md], forbidden: x/a.md}"),
        ("g.csv", "question,answer,sources\nA?,See a.md,%s|a.md.bak\nB?,a.md,%s\n"),
    ],
)
def test_a_rename_rewrites_labels_and_no_other_text(files, name, content):
    path = files.write(name, content.replace("%s", "a.md"))
    GoldenFile(path, CasesOptions(source=name)).rename({"a.md": "new/b.md"})
    written = path.read_text().replace("# on new/b.md", "# on a.md")
    assert written == content.replace("%s", "new/b.md")
