"""Where the label file is, and that it survives merges, other writers and hand edits."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.label_file import (
    Reviewer,
    Subject,
    changing_labels,
    read_labels,
    strongest,
    wording_of,
)
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline.stages.suite.reviewed import label_path
from rag_eval_pipeline_tests.support.projects import CASES


def label(case, document="d", grade=1, by="Ada", asked="a"):
    return Reviewer(by).label(
        Subject(case=case, kind="result", document=document, asked=asked), grade
    )


def save_labels(path, labels):
    with changing_labels(path) as lines:
        lines += labels


def test_any_text_comes_back_as_it_was_on_one_line(tmp_path):
    chance, path = random.Random(0), tmp_path / "x.review-labels.jsonl"
    words = ["".join(chance.choices('a"\\\n\r\0\u2028<é😀 =', k=8)) for _ in range(40)]
    labels = [label(word, word, by=word) for word in words]
    save_labels(path, labels)
    assert set(read_labels(path)) == set(labels)
    assert path.read_bytes().count(b"\n") == len(labels)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert set(read_labels(path)) == set(labels)


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    path = tmp_path / "x.review-labels.jsonl"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: save_labels(path, [label("q", str(n))]), range(12)))
    assert len(read_labels(path)) == 12
    assert [one.name for one in tmp_path.iterdir()] == [path.name]


def test_two_branches_merge_and_an_unfinished_merge_is_refused(repository):
    path = repository.root / "x.review-labels.jsonl"

    def commit(*labels):
        save_labels(path, labels)
        repository.commit({path.name: path.read_text()})

    commit(*(label(case, asked=case) for case in "bdf"))
    repository.git("branch", "other")
    commit(label("a", asked="a"))
    repository.git("checkout", "-q", "other")
    commit(label("e", asked="e", by="Bo"))
    repository.git("merge", "main")
    assert [one.case for one in read_labels(path)] == list("abdef")

    repository.commit({".gitattributes": "*.review-labels.jsonl merge=union\n"})
    repository.git("branch", "third")
    commit(label("c", grade=1, asked="c"))
    repository.git("checkout", "-q", "third")
    commit(label("c", grade=0, asked="c", by="Bo"))
    repository.git("merge", "other")
    assert strongest(one for one in read_labels(path) if one.case == "c").by == "Bo"

    path.write_text(unfinished := f"<<<<<<< HEAD\n{path.read_text()}")
    with pytest.raises(InputError, match="line 1: a merge was left unfinished"):
        save_labels(path, [label("z")])
    assert path.read_text() == unfinished


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"grade":1', '"grade":-1', "grade"),
        ('"origin":"person",', "", "origin"),
        ('"document":"d",', "", "needs its `document`"),
        ("}", "", "truncated"),
    ],
)
def test_a_damaged_line_is_named(tmp_path, old, new, complaint):
    save_labels(path := tmp_path / "x.review-labels.jsonl", [label("q")])
    path.write_text(path.read_text() + path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"line 2: not a label: .*{complaint}"):
        read_labels(path)


@pytest.mark.parametrize(
    ("suite", "expected"),
    [
        ({"cases": "sets/golden.xlsx"}, "sets/golden.review-labels.jsonl"),
        ({"cases": "sets/"}, "sets.review-labels.jsonl"),
        ({"cases": "sets/*.xlsx"}, "drinks.review-labels.jsonl"),
        ({"cases": {"url_env": "DATABASE", "table": "golden"}}, "drinks.review-labels.jsonl"),
        ({"cases": None}, "drinks.review-labels.jsonl"),
        ({"label_file": "mine/labels.jsonl"}, "mine/labels.jsonl"),
    ],
)
def test_where_it_is(project, suite, expected):
    project.write("sets/golden.xlsx", "")
    config = load_config(project.configure(**suite).root)
    assert label_path(config, plan_suites(config)[0]) == project.root / expected


def test_a_label_follows_a_renamed_document_and_is_not_read_as_a_case(project, repository):
    repository.commit(
        {"docs/tea.md": "Tea is steeped.", "docs/old.md": "Green tea is steeped long."}
    )
    project.write("golden-1.jsonl", [CASES[0] | {"id": "renamed", "relevant": ["tea.md"]}])
    project.configure(corpus="docs", cases="*-1*.jsonl", label_file="golden-1.review-labels.jsonl")
    asked = wording_of(Case("steep", CASES[0]["question"]))
    save_labels(
        project.root / "golden-1.review-labels.jsonl", [label("steep", "old.md", asked=asked)]
    )
    repository.git("mv", "docs/old.md", "docs/new.md")
    repository.commit()
    (case,) = project.run().report()["cases"]
    assert case["expected"] == ["tea.md", "new.md"]
