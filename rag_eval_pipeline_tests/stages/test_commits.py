"""The yardstick is today's; the system is the commit's."""

import hashlib
import json

import pytest

from rag_eval_pipeline_tests.support.projects import CASES, DOCUMENTS

BLANKED = [*DOCUMENTS[:2], {"id": "cocoa", "text": "Nothing here."}]


def commit_all(repository):
    repository.git("add", "-A")
    return repository.commit()


def test_a_tracked_corpus_is_read_at_the_commit_and_cases_from_the_work_tree(project, repository):
    project.write("corpus.jsonl", BLANKED)
    project.configure(metrics=["Hit@1"], gates=[])
    old = commit_all(repository)
    project.write("corpus.jsonl", DOCUMENTS)
    project.write("cases.jsonl", CASES[1:])
    head = commit_all(repository)
    before, after = project.run("--commit", old[:8]), project.run()
    assert (before.json["commit_sha"], before.mean("Hit@1"), before.suite["warnings"]) == (
        old,
        0.5,
        [],
    )
    assert (after.json["commit_sha"], after.mean("Hit@1")) == (head, 1)
    assert repository.git("status", "--porcelain") == ""


def test_tracked_settings_are_read_at_the_commit(project, repository):
    project.configure(target={"type": "reference", "chunk_size": 77})
    old = commit_all(repository)
    project.configure()
    at_commit, dirty = project.run(COMMIT_SHA=old), project.run()
    assert at_commit.suite["target"]["chunk_size"] == 77
    assert dirty.json["commit_sha"] == f"{old}-dirty"
    assert dirty.suite["target"].get("chunk_size") is None


def test_todays_results_under_an_old_commit_are_said_to_be_so(project, repository):
    old = repository.commit({"README": "old"})
    project.configure()
    commit_all(repository)
    finished = project.run("--commit", old)
    assert finished.suite["binding"] == "asserted"
    assert "settings and the corpus (corpus.jsonl) could not be taken" in finished.report(
        "report.md"
    )


def test_rescoring_uses_stored_replies_with_todays_labels(project):
    replies = project.write(
        "abc123.jsonl", [{"id": c["id"], "sources": ["tea", "cocoa"]} for c in CASES]
    )
    project.configure(target={"type": "file", "path": "{commit}.jsonl"}, metrics=["MRR"])
    project.run("--commit", "abc123", "--rescore").refused("no stored replies")
    assert project.run("--commit", "abc123").mean("MRR") == pytest.approx((1 + 0 + 1 / 2) / 3)
    replies.unlink()
    project.write("cases.jsonl", [case | {"relevant": ["cocoa"]} for case in CASES])
    assert project.run("--commit", "abc123", "--rescore").mean("MRR") == 0.5
    assert len(list(project.store.glob("attempts/drinks/abc123/*"))) == 1

    project.write("cases.jsonl", [CASES[0] | {"question": "Reworded?"}, CASES[1]])
    project.run("--commit", "abc123", "--rescore").refused("1 of 2 cases", "without --rescore")


def test_a_metric_deeper_than_the_stored_attempt_is_an_error(project):
    assert project.configure(metrics=["Hit@2"]).run().code == 0
    finished = project.configure(metrics=["Hit@2", "Hit@3"]).run("--rescore")
    finished.refused("deeper than the 2 results")
    assert (finished.mean("Hit@2"), finished.mean("Hit@3")) == (1, None)


def test_running_again_makes_a_new_attempt_and_leaves_the_first_unchanged(project):
    project.configure().run("--commit", "abc123")
    (first,) = project.store.glob("attempts/drinks/abc123/*/manifest.json")
    written = first.read_bytes()
    project.run("--commit", "abc123")
    assert len(list(project.store.glob("attempts/drinks/abc123/*/manifest.json"))) == 2
    assert first.read_bytes() == written
    manifest = json.loads(written)
    assert (manifest["format"], manifest["k"], manifest["errors"]) == (1, 10, 0)
    for part in ("corpus", "cases", "replies"):
        assert (project.store / f"objects/{manifest[part]}.jsonl.gz").is_file()


def test_a_checksum_pins_a_local_corpus_as_the_work_tree_has_it(project, repository):
    project.configure()
    repository.git("add", "-A")
    earlier = repository.commit()
    corpus = project.root / "corpus.jsonl"
    pinned = {"source": corpus.name, "checksum": hashlib.sha256(corpus.read_bytes()).hexdigest()}
    corpus.write_text(corpus.read_text().replace("mild", "bitter"))
    project.configure(corpus=pinned).run().refused("corpus.jsonl does not match")
    pinned["checksum"] = hashlib.sha256(corpus.read_bytes()).hexdigest()
    assert project.configure(corpus=pinned).run("--commit", earlier).code == 0
