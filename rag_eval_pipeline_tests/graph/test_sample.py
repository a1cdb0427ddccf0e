import json

import pytest

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.graph.sample import project as projected
from rag_eval_pipeline.graph.sample import read_documents
from rag_eval_pipeline_tests.support.graphs import SAMPLE, baseline

LINKS = (
    "blocks",
    "duplicates",
    "has_attachment",
    "links_to",
    "parent_of",
    "relates_to",
    "reply_to",
)
DOCUMENT = {"id": "d", "title": "D", "note": "n", "elements": [{"id": "e", "type": "code"}]}


def test_the_sample_is_its_committed_baseline(project):
    assert project.rag_eval("graph", "health", "--sample", "--identities").json == baseline()


def test_the_exact_set_of_signatures():
    assert set(baseline()[0]["signature_census"]) == {
        "Tenant has_data_source DataSource",
        "DataSource contains SourceEntity",
        "SourceEntity has_version DocumentVersion",
        "DocumentVersion contains Structure",
        "DocumentVersion has_chunk Chunk",
        "Structure parent_of Structure",
        "Structure has_chunk Chunk",
        *(f"SourceEntity {link} SourceEntity" for link in LINKS),
    }


def test_every_document_has_chunks_one_version_and_one_source_item():
    documents = read_documents(SAMPLE / "sources")
    nodes = projected(documents).nodes.values()
    assert len(documents) == len(list(SAMPLE.glob("sources/*/[!_]*.json")))
    for document in documents:
        kinds = [node["node_kind"] for node in nodes if node.get("document_id") == document.id]
        assert (kinds.count("SourceEntity"), kinds.count("DocumentVersion")) == (1, 1)
        assert "Chunk" in kinds
    assert [node["title"] for node in nodes if node.get("placeholder")] == ["recoating-schedule"]


def test_defaults_are_inherited_and_the_file_wins(project):
    defaults = {"source": "s", "title": "Never inherited", "extra": {"a": 1, "b": 1}}
    project.write("one/_defaults.json", json.dumps(defaults))
    project.write("one/d.json", json.dumps(DOCUMENT | {"extra": {"b": 2}}))
    project.write("no-defaults/d.json", "not read")
    (document,) = read_documents(project.root)
    assert (document.source, document.title, document.extra) == ("s", "D", {"a": 1, "b": 2})


@pytest.mark.parametrize(
    ("change", "phrase"),
    [({}, "both have the id"), ({"note": " "}, "note"), ({"elements": []}, "elements")],
)
def test_a_document_that_breaks_the_rules(project, change, phrase):
    project.write("one/_defaults.json", "{}")
    project.write("one/a.json", json.dumps(DOCUMENT))
    project.write("one/b.json", json.dumps(DOCUMENT | change))
    with pytest.raises(InputError, match=phrase):
        read_documents(project.root)
