"""The queue as a spreadsheet, and back."""

import csv
import shlex
import shutil

import openpyxl
import pytest

from rag_eval_pipeline_tests.support.reviews import SIZE, grade

FORMULA = '=HYPERLINK("x")\x07 größe'


def test_a_workbook_goes_out_and_comes_back_sorted_another_way(desk):
    desk.set_corpus(new3=FORMULA + "long " * 8000)
    desk.evaluate_both()
    review, path = desk.project.rag_eval, desk.project.root / "queue.xlsx"
    assert review("review", "--export", path).json["rows"] == SIZE
    review("review", "--export", path).refused("exists, and may hold grades")
    review("review", "--import", path).refused("no row with a 'grade'")
    book = openpyxl.load_workbook(path)
    assert {cell.data_type for row in book.active for cell in row if cell.value} == {"s"}
    header, *rows = map(list, book.active.values)
    assert any(row[header.index("text")].startswith('=HYPERLINK("x")  größe') for row in rows)
    for row, given in zip(rows, [1, 1.0, "relevant", " 1 = Relevant", 0], strict=False):
        row[header.index("grade")], row[header.index("text")] = given, "Edited."
    rows[0][header.index("by")] = "Bo"
    book = openpyxl.Workbook()
    for row in (["Our review"], header, *reversed(rows)):
        book.active.append(row)
    book.save(path)

    shutil.move(desk.project.store, away := desk.project.root / "away")
    assert review("review", "--import", path, "--by", "Cy").json["imported"] == 5
    saved = desk.label_file.read_bytes()
    review("review", "--import", path, "--by", "Cy")
    assert desk.label_file.read_bytes() == saved
    assert sorted(label.by for label in desk.labels()) == ["Bo", "Cy", "Cy", "Cy", "Cy"]
    shutil.rmtree(desk.project.store)
    shutil.move(away, desk.project.store)
    assert desk.rescore().mean("Hit@1") == 4 / SIZE
    assert review("review", "--export", "rest.csv", "--first", 2).json["rows"] == 2


def test_a_csv_file_keeps_text_as_text_and_a_bad_row_saves_nothing(desk):
    desk.set_cases(**{id_: {"relevant": [], "tags": ["to-review"]} for id_ in ("q0", "q1")})
    desk.configure(gates=[])
    desk.evaluate(lambda n: {"answer": "- 5 €, \n- or less", "sources": [f"new{n}"]})
    review, path = desk.project.rag_eval, desk.project.root / "queue.csv"
    review("review", "--export", path, "--first", 4)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["text"].startswith("'- 5 €")

    def fill(*changes):
        with path.open("w", encoding="cp1252", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=";")
            writer.writeheader()
            writer.writerows(row | change for row, change in zip(rows, changes, strict=False))
        return review("review", "--import", path, "--by-model", "some-model")

    bad = fill(
        {"grade": 1}, {"grade": 0, "right answer": "6"}, {"grade": 7}, {"grade": 1, "key": "k"}
    )
    bad.refused(
        "3 problems", "says that there is none", "'7' is no grade here; give 0 (Not", "'key'"
    )
    # A spreadsheet shows these as rows 3 to 5, though their cells hold line breaks.
    bad.refused("row 3: it has a", "row 4: '7'", "row 5: its 'key'")
    assert desk.labels() == []
    assert fill({"grade": 1}, {"right answer": "6"}, {"grade": "0,0"}).code == 0
    assert {(one.kind, one.grade, one.answer, one.origin) for one in desk.labels()} == {
        ("question", 1, "- 5 €, \n- or less", "model"),
        ("question", 1, "6", "model"),
        ("result", 0, None, "model"),
    }
    desk.set_cases(lambda n: {"question": f"Other {n}?"})
    fill({"grade": 1}).refused("None of the questions")


def filled(desk, name, *grades, export="queue.csv"):
    """A copy of the exported sheet, with grades from the top."""
    if not (desk.project.root / export).exists():
        desk.project.rag_eval("review", "--export", export)
    with (desk.project.root / export).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with (desk.project.root / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"grade": n} for row, n in zip(rows, grades, strict=False))
    return name


def test_a_sheet_corrects_its_own_rows_and_no_other_label(desk):
    def take_in(sheet, by="Ada"):
        finished = desk.project.rag_eval("review", "--import", sheet, "--by", by)
        with desk.session() as session:
            grades = {entry.about: entry.given.grade for entry in session.state().history}
        return grades[first], finished.stderr

    desk.evaluate_both()
    first, old, new = "new3", filled(desk, "old.csv", 1, 1), filled(desk, "new.csv", 0, 1)
    another = filled(desk, "another.csv", 1, export="second.csv")
    assert [take_in(sheet)[0] for sheet in (old, new, old, another)] == [1, 0, 0, 0]
    with desk.session() as session:
        (entry,) = [entry for entry in session.state().history if entry.about == first]
        grade(session, session.card(entry.subject), 1)
    for by in ("Ada", "Bo"):
        counting, said = take_in(new, by)
        assert counting == 1 and "Saved 1 label" in said
        assert "new.csv, row 2: Ada has since labelled this 'Relevant', which stays" in said
    own = {(label.by, label.grade) for label in desk.labels() if label.document == first}
    assert own == {("Ada", 1), ("Bo", 0)}


def test_a_correction_replaces_a_label_whose_document_was_renamed(desk):
    texts = {f"docs/{age}{n}.md": f"On {age} {n}." for age in ("old", "new") for n in range(SIZE)}
    desk.repository.commit(texts)
    desk.configure(corpus="docs")
    desk.set_cases(lambda n: {"relevant": [f"old{n}.md"]})
    desk.evaluate(lambda n: {"sources": ["new0.md" if n == 0 else f"old{n}.md"]})
    desk.project.rag_eval("review", "--import", filled(desk, "a.csv", 1), "--by", "Ada")
    desk.repository.git("mv", "docs/new0.md", "docs/moved.md")
    desk.evaluate(lambda n: {"sources": ["moved.md" if n == 0 else f"old{n}.md"]})
    with desk.session() as session:
        grade(session, session.card(session.state().history[0].subject), 0)
    desk.project.rag_eval("review", "--import", "a.csv", "--by", "Ada")
    assert [(label.document, label.grade) for label in desk.labels()] == [("moved.md", 0)]


@pytest.mark.parametrize("committed", [False, True])
def test_the_closing_advice_works(desk, committed):
    desk.evaluate_both()
    said = desk.project.rag_eval("review", "--import", filled(desk, "a.csv", *[1] * SIZE)).stderr
    if committed:
        desk.repository.commit({desk.label_file.name: desk.label_file.read_text()})
    advice = said.partition("run: rag-eval ")[2].splitlines()[0]
    finished = desk.project.rag_eval(*shlex.split(advice))
    assert (finished.code, finished.mean("Hit@1")) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["a"], "two commits or two suites"),
        (["--export", "q.txt"], ".xlsx or .csv"),
        (["--first", 3], "goes with --export"),
        (["--by-model", "m"], "goes with --import"),
        (["--import", "absent.csv"], "does not exist"),
    ],
)
def test_wrong_flags(desk, arguments, complaint):
    desk.project.rag_eval("review", *arguments).refused(complaint)
