import gzip
import io
import shutil
import tracemalloc
import unicodedata

import pytest

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.records import Document
from rag_eval_pipeline_tests.support.golden_files import delimited, parquet, workbook, zipped
from rag_eval_pipeline_tests.support.projects import json_lines

ROWS = [
    {"id": "007", "title": "Tea", "text": "Steep it,\nthen pour.", "doctype": "faq"},
    {"id": "12", "title": "茶", "text": "None", "doctype": "guide"},
]
EXPECTED = [
    Document(row["id"], row["text"], row["title"], {"doctype": row["doctype"]}) for row in ROWS
]
TABLE = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]


def pdf(*pages):
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = PdfWriter()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page = writer.add_blank_page(300, 300)
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        content = ContentStream(None, None)
        content.set_data(f"BT /F1 12 Tf 20 200 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    out = io.BytesIO()
    writer.write(out)
    return out.getvalue()


WRITERS = {
    "c.jsonl": lambda: json_lines(ROWS),
    "c.jsonl.gz": lambda: gzip.compress(json_lines(ROWS).encode()),
    "c.json": lambda: {"documents": ROWS},
    "c.csv": lambda: "Export\n" + delimited(TABLE, ";"),
    "c.xlsx": lambda: workbook(Documents=TABLE),
    "c.parquet": lambda: parquet([row | {"embedding": [0.5]} for row in ROWS]),
    "c.zip": lambda: zipped(
        {"1.jsonl": json_lines(ROWS[:1]), "2.jsonl": json_lines(ROWS[1:]), "README.md": "About"}
        | {"queries.jsonl": '{"id": "q", "text": "A?"}'}
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_tables_of_documents(files, name):
    corpus = files.corpus(name, WRITERS[name]())
    assert list(corpus.documents()) == list(corpus.documents()) == EXPECTED
    assert corpus.cases() is None


def test_columns_of_a_corpus_can_be_mapped_and_are_not_guessed(files):
    content = "sku,content,body\n7,short,long\n"
    with pytest.raises(InputError, match="'content', 'body' could each be"):
        files.documents("c.csv", content)
    assert files.documents("c.csv", columns={"id": "sku", "text": "body"}) == [
        Document("7", "long", metadata={"content": "short"})
    ]


def test_all_faults_of_a_corpus_are_listed(files):
    content = json_lines([*ROWS, ROWS[0], {"text": "no id"}, {"id": "x"}]) + "{broken"
    with pytest.raises(InputError) as raised:
        files.documents("c.jsonl", content)
    for expected in (
        "3: the id '007'",
        "4: the document has no id",
        "5: the document has no text",
        "6: not valid",
    ):
        assert f"c.jsonl, line {expected}" in str(raised.value)


def test_an_empty_corpus_is_refused(files):
    files.write("docs/manual.docx", "x")
    for name, content in (("c.jsonl", ""), ("docs", None)):
        with pytest.raises(InputError, match="holds no documents"):
            files.documents(name, content)


def test_a_text_file_keeps_its_bytes_and_its_front_matter_is_metadata(files):
    text = "\ufeff---\r\ndoctype: faq\r\nyear: 2026\r\nday: 2026-07-12\r\n---\r\n# Café \r\n\r\n  "
    content = (text + unicodedata.normalize("NFD", "Zoë")).encode()
    [document] = files.documents("book.md", content)
    assert document.text.encode() == content
    assert (document.id, document.title) == ("book.md", "Café")
    assert document.metadata == {"doctype": "faq", "year": 2026, "day": "2026-07-12"}
    [toml] = files.documents("a.md", '+++\ntitle = "Tea"\n+++\nText')
    assert toml.title == "Tea"


def test_a_folder_has_relative_ids_wherever_it_is(files):
    page = (
        '<html><head><meta charset="koi8-r"><title>Чай</title><style>p {}</style></head><body>'
        "<script>hidden()</script><h1>Tea</h1><p>St<b>ee</b>p &amp;\n pour</p><td>a</td><td>b</td>"
    )
    files.write_all(
        "docs",
        {
            "z.txt": "café".encode("cp1252"),
            unicodedata.normalize("NFD", "faq/café.MD"): "---\n: [\n---\nText",
            "page.html": page.encode("koi8-r"),
            "manual.pdf": pdf("Page one", "", "Page three"),
            "slides.pptx": "x",
            ".git/notes.md": "hidden",
        },
    )
    (files.root / "docs/outside.md").symlink_to(files.write("secret.md", "not of the corpus"))
    corpus = files.corpus("docs")
    documents = list(corpus.documents())
    assert [(one.id, one.title, one.text) for one in documents] == [
        ("faq/café.MD", "", "---\n: [\n---\nText"),
        ("manual.pdf", "", "Page one\n\nPage three"),
        ("page.html", "Чай", "Tea\nSteep & pour\na b"),
        ("z.txt", "", "café"),
    ]
    for expected in ("slides.pptx", "outside.md", "z.txt: not UTF-8", "no text", "front matter"):
        assert expected in "\n".join(corpus.warnings)
    shutil.move(files.root / "docs", files.root / "moved")
    assert files.documents("moved") == documents


def test_include_and_exclude(files):
    files.write_all(
        "docs", dict.fromkeys(["a.md", "b.py", "old/c.md", "new/old/d.md", "new/e.md"], "x")
    )

    def ids(**options):
        return [document.id for document in files.documents("docs", **options)]

    assert ids(exclude="old/") == ["a.md", "new/e.md"]
    assert ids(include=["**/*.md"], exclude="new/*") == ["a.md", "old/c.md"]
    assert ids(include="*.py") == ["b.py"]


def test_every_unreadable_file_of_a_folder_is_named(files):
    files.write_all("docs", {"a.pdf": "not a PDF", "b.txt": b"binary data\0\1", "c.md": "fine"})
    with pytest.raises(InputError, match=r"(?s)2 problems.*a\.pdf.*b\.txt"):
        files.documents("docs")


@pytest.mark.parametrize("name", ["c.jsonl", "c.csv"])
def test_a_large_corpus_streams(files, name):
    rows = [{"id": number, "text": "tea " * 5000} for number in range(1000)]
    content = (
        json_lines(rows)
        if "json" in name
        else delimited([rows[0], *(row.values() for row in rows)])
    )
    corpus = files.corpus(name, content)
    tracemalloc.start()
    try:
        assert sum(1 for _ in corpus.documents()) == 1000
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(content) / 2


def test_a_doctype_column_meets_the_filter_of_a_case_however_both_are_spelled(files):
    [document] = files.documents("c.csv", "id,text,Doc Type\na,Tea., faq \n")
    case = files.case("g.csv", "query,doc_type\nTea?,faq\n")
    assert case.filters == {"doctype": "faq"}
    assert case.filters.items() <= document.metadata.items()


def test_names_in_a_zip_from_macos_keep_their_accents(files):
    unflagged = zipped({"caf__.md": "x"}).replace(b"caf__", "café".encode())
    assert [document.id for document in files.documents("c.zip", unflagged)] == ["café.md"]


@pytest.mark.parametrize(("name", "columns"), [("body", {}), ("Inhalt", {"text": "Inhalt"})])
def test_a_file_that_is_one_document(files, name, columns):
    found = files.documents("a.json", {"id": "a", "title": "Tea", name: "Steep."}, columns=columns)
    assert found == [Document("a", "Steep.", "Tea")]


def test_names_in_a_zip_from_a_russian_windows_keep_their_letters(files):
    name = "Правила бассейна.md"
    unflagged = zipped({"x" * len(name): "y"}).replace(b"x" * len(name), name.encode("cp866"))
    assert [document.id for document in files.documents("c.zip", unflagged)] == [name]
