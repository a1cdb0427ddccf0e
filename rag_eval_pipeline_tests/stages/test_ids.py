"""Labels and returned ids that differ in form."""

import pytest

from rag_eval_pipeline.config import IdRule
from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.id_map import build_id_map
from rag_eval_pipeline_tests.support.projects import CASES

FILE = {"type": "file", "path": "replies.jsonl"}


def reply_with(project, form):
    rows = [{"id": case["id"], "sources": [form.format(*case["relevant"])]} for case in CASES]
    project.write("replies.jsonl", rows)


@pytest.mark.parametrize("corpus", ["corpus.jsonl", None])
def test_ids_that_do_not_resolve_warn_with_an_example_and_id_map_mends_them(project, corpus):
    reply_with(project, "kb:{}:7")
    suite = {"corpus": corpus, "target": FILE, "metrics": ["MRR"], "gates": []}
    finished = project.configure(**suite).run()
    assert finished.mean("MRR") == 0
    (warning,) = finished.suite["warnings"]
    assert "'kb:cocoa:7'" in warning and "'cocoa'" in warning and "id_map" in warning
    mended = project.configure(**suite, id_map={"pattern": r"kb:(\w+):\d+"}).run("--rescore")
    assert (mended.mean("MRR"), mended.suite["warnings"]) == (1, [])
    if corpus:
        assert finished.suite["ids_in_corpus"] == {"labels": 1, "returned": 0}
        assert mended.suite["ids_in_corpus"] == {"labels": 1, "returned": 1}


def test_labels_are_translated_too(project):
    project.write("cases.jsonl", [case | {"relevant": [f"kb-{n}"]} for n, case in enumerate(CASES)])
    project.write("ids.csv", "theirs;ours\nkb-0;tea\nkb-1;coffee\nkb-2;cocoa\n")
    assert project.configure(id_map={"file": "ids.csv"}).run().mean("MRR") == 1


def test_file_names_match_paths_only_where_that_is_unambiguous(project):
    project.write(
        "cases.jsonl", [{"id": n, "question": f"{n}?", "relevant": [f"{n}.md"]} for n in "ab"]
    )
    returned = {"a": ["docs/a.md"], "b": ["old/b.md", "new/b.md"]}
    project.write("replies.jsonl", [{"id": id_, "sources": ids} for id_, ids in returned.items()])
    finished = project.configure(corpus=None, target=FILE).run()
    assert [row["rank"] for row in finished.report()["cases"]] == [1, None]
    assert "'docs/a.md' to 'a.md'" in finished.stderr


@pytest.mark.parametrize(
    "text",
    ['{"007": 12}', "007\t12\n", "Lookup table\r\n\r\nfrom,to\r\n007, 12\r\n", '"007";"12";\n'],
)
def test_lookup_files_as_people_save_them(tmp_path, text):
    (tmp_path / "ids").write_text(text, "utf-8-sig")
    translate = build_id_map([IdRule(file="ids")], "returned", tmp_path)
    assert (translate("007"), translate("7")) == ("12", "7")


@pytest.mark.parametrize(
    "text", ["a,b\na,c\n", '{"a": "b", "a": "c"}', "a,b,c\n", '{"a": null}', ""]
)
def test_a_doubtful_lookup_file_is_refused(tmp_path, text):
    (tmp_path / "ids").write_text(text)
    with pytest.raises(InputError):
        build_id_map([IdRule(file="ids")], "returned", tmp_path)


def test_a_dry_run_counts_calls_and_makes_none(project):
    project.write("cases.jsonl", [*CASES, CASES[0] | {"id": "twin"}])
    finished = project.configure(repeats=2).run("--dry-run")
    assert (finished.code, finished.suite["cases"], finished.suite["target_calls"]) == (0, 4, 6)
    assert not (project.store / "attempts").exists()


def test_a_passage_is_not_found_just_because_its_document_is(project):
    passage = "Green tea is steeped for two minutes."
    sources = {
        "elsewhere": {"id": "tea", "text": "It is mild."},
        "text": {"text": passage},
        "whole": "tea",
    }
    project.write(
        "cases.jsonl", [{"id": n, "question": n, "reference_contexts": [passage]} for n in sources]
    )
    project.write("replies.jsonl", [{"id": n, "sources": [one]} for n, one in sources.items()])
    rows = project.configure(target=FILE).run().report()["cases"]
    assert [row["rank"] for row in rows] == [None, 1, 1]
