import bz2
import codecs
import gzip
import io
import json
import lzma
import tarfile

import pyarrow
import pytest

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs import limits
from rag_eval_pipeline.inputs.text import read_lines, read_text
from rag_eval_pipeline_tests.support.golden_files import BEIR, parquet

FIRST = "Die Größe für das “Café” ist für 8 € zu ändern"
TEXT = f"{FIRST}\nzweite Zeile\n"


@pytest.mark.parametrize(
    "content",
    [
        *(TEXT.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")),
        *(TEXT.encode(name) for name in ("utf-16-le", "utf-16-be")),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        gzip.compress(TEXT.encode("utf-16")),
    ],
    ids=lambda content: content[:4].hex(),
)
def test_every_usual_encoding_gives_the_same_text(files, content):
    path = files.write("a.txt", content)
    assert read_text(path) == TEXT
    assert list(read_lines(path)) == [(1, FIRST), (2, "zweite Zeile")]


def test_only_lf_crlf_and_cr_end_a_line(files):
    path = files.write("a.txt", "a\r\nb\rc\n\nd\u2028e\x0cf\x85g")
    assert [line for _, line in read_lines(path)] == ["a", "b", "c", "", "d\u2028e\x0cf\x85g"]


def test_a_late_windows_byte_decides_for_the_whole_file(files):
    path = files.write("a.txt", b"The pool is open\n" * 60_000 + "So is the café".encode("cp1252"))
    assert list(read_lines(path))[-1] == (60_001, "So is the café")


@pytest.mark.parametrize(
    "text",
    [
        "café",
        "Price?,£5",
        "¿Cuándo?,mañana",
        "À quelle heure ? « à 7 h »",
        "it’s 25 °C",
        "blåbær på øya",
        "\x1b[0m\x0c\x1a",
        "%PDF is a format",
        "1 +AGE- ~{ab~}",
        '<meta charset="windows-1252"> café',
        '<meta charset="koi8-r"> café',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_short_and_misleading_texts_keep_their_letters(files, text, encoding):
    assert read_text(files.write("a.txt", text.encode(encoding))) == text


@pytest.mark.parametrize(
    ("question", "encoding"),
    [
        ("Сколько это стоит?", "cp1251"),
        ("プールは何時に開きますか", "shift_jis"),
        ("退款期限是多久", "gbk"),
        ("수영장은 언제 엽니까?", "cp949"),
        ("Πότε ανοίγει η πισίνα;", "cp1253"),
        ("Le café est fermé", "mac_roman"),
        ("Czy Łódź leży blisko?", "cp1250"),
        ("¿Cuándo abre la piscina por la mañana?", "cp1252"),
        ("À quelle heure ouvre le café « Étoile » ?", "cp1252"),
        ("What’s the fee when it’s 25 °C, in £?", "cp1252"),
    ],
)
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("g.csv", 'question,answer\n"%s",a\n'),
        ("g.jsonl", '{"question": "%s", "answer": "a"}\n'),
        ("g.json", '[{"question": "%s", "answer": "a"}]'),
        ("g.yaml", "- question: %s\n  answer: a"),
    ],
)
def test_a_code_page_is_detected_and_named(files, question, encoding, name, layout):
    golden = files.golden(name, (layout % question).encode(encoding), encoding=encoding)
    assert (golden.cases[0].question, golden.warnings) == (question, [])
    golden = files.golden(name)
    assert golden.cases[0].question == question and "`encoding`" in golden.warnings[0]


def test_the_encoding_key_applies_to_a_corpus_and_to_topics(files):
    pages = {"a.md": "Чай", "b.html": '<meta charset="koi8-r">Чай'}
    files.write_all("docs", {name: text.encode("cp1251") for name, text in pages.items()})
    assert [one.text for one in files.documents("docs", encoding="cp1251")] == ["Чай", "Чай"]
    files.write("topics.txt", "1\tЧай?".encode("cp1251"))
    case = files.case("qrels.txt", "1 0 a 1", topics="topics.txt", encoding="windows-1251")
    assert case.question == "Чай?"


def test_a_wrong_or_unknown_encoding_and_binary_data_are_refused(files):
    content = "question\nTea?\nCafé?".encode("cp1252")
    assert "line 3: this cannot be read as UTF-8" in files.refusal(
        "g.csv", content, encoding="utf8"
    )
    assert "line 2: holds a NUL" in files.refusal("g.csv", b"question and answer\na\0b")
    with pytest.raises(ValueError, match="not a known encoding"):
        files.golden("g.csv", encoding="base64")


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pyarrow.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("ending", PACKERS)
def test_compressed_files_open(files, ending):
    rows = [{"question": "Thé?", "answer": "Oui"}]
    contents = {"csv": b"question,answer\nTh\xc3\xa9?,Oui", "parquet": parquet(rows)}
    for kind, content in (contents | {"json": json.dumps(rows).encode()}).items():
        case = files.case(f"g.{kind}.{ending}", PACKERS[ending](content))
        assert (case.question, case.answers) == ("Thé?", ("Oui",))
    cut = PACKERS[ending](b"question\n" + b"".join(b"%d?\n" % n for n in range(999)))[:-30]
    assert "cannot be read" in files.refusal(f"cut.csv.{ending}", cut)


def tarred(contents, mode="w:gz"):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as archive:
        link = tarfile.TarInfo("set/link.md")
        link.type, link.linkname = tarfile.SYMTYPE, "../../outside.md"
        archive.addfile(link)
        for name, text in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return out.getvalue()


@pytest.mark.parametrize(("name", "mode"), [("a.tar.gz", "gz"), ("a.tgz", "gz"), ("a.tar", "")])
def test_a_tar_archive_opens_without_its_links(files, name, mode):
    corpus = files.corpus(name, tarred({"set/tea.md": "Steep it."}, f"w:{mode}"))
    assert ([one.id for one in corpus.documents()], corpus.warnings) == (["tea.md"], [])
    assert "outside its own folder" in files.refusal(name, tarred({"../out.txt": "x"}))


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"


@pytest.mark.parametrize("kind", ["csv", "json", "yaml", "parquet", "xlsx", "zip", "csv.gz", "db"])
def test_a_git_lfs_pointer_is_refused(files, kind):
    assert "`git lfs pull`" in files.refusal(f"a.{kind}", POINTER)
    with pytest.raises(InputError, match=f"a.{kind} is a Git LFS pointer"):
        files.documents(f"a.{kind}")


@pytest.mark.parametrize("name", ["a.md", "a.pdf", "a.html"])
def test_a_pointer_among_the_documents_is_refused(files, name):
    files.write_all("docs", {"about.md": f"A pointer reads:\n{POINTER}", "b.md": f"{POINTER}So."})
    assert len(files.documents("docs")) == 2
    files.write(f"docs/{name}", POINTER.replace("\n", "\r\n"))
    with pytest.raises(InputError, match=f"{name} is a Git LFS pointer.*git lfs pull"):
        files.documents("docs")


@pytest.mark.parametrize("name", ["queries.jsonl", "qrels/test.tsv"])
def test_a_pointer_within_a_golden_set_is_refused(files, name):
    files.write_all("set", BEIR | {name: POINTER})
    assert "git lfs pull" in files.refusal("set")
    files.write_all("golden", {"a.yaml": "question: A?", "b.parquet": POINTER})
    assert "git lfs pull" in files.refusal("golden")


def test_missing_and_damaged_files_are_input_errors(files):
    cut = files.write("a.gz", gzip.compress(b"line\n" * 100)[:-9])
    for path, cause in ((files.root / "no", "not exist"), (files.root, "folder"), (cut, "cannot")):
        with pytest.raises(InputError, match=cause):
            read_text(path)
        with pytest.raises(InputError, match=cause):
            list(read_lines(path))


def test_a_file_or_line_past_its_limit_is_refused(files, monkeypatch):
    path = files.write("big.json", "")
    with path.open("wb") as sparse:
        sparse.truncate(limits.FILE_BYTES + 1)
    assert "limit of 512 MB" in files.refusal("big.json")
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 10)
    with pytest.raises(InputError, match="line 2: longer than"):
        list(read_lines(files.write("a.txt", "short\n" + "x" * 11)))


def test_gzip_that_expands_past_the_limit_is_refused(files):
    member = gzip.compress(b"\n" * limits.MB)
    assert "expands past the limit" in files.refusal("a.jsonl.gz", member * 70)
