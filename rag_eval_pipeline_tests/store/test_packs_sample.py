"""A store with objects in parts. Every later release must open it: never edit the sample."""

import shutil

import msgspec
import pytest

from rag_eval_pipeline.records import Document, Outcome
from rag_eval_pipeline.store.attempts import finished_attempts
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.store.objects import Objects, object_key
from rag_eval_pipeline.store.parts import Parts, parts_key
from rag_eval_pipeline_tests.store.make_packs_sample import (
    COMMITS,
    STORE,
    documents,
    prepare,
    replies,
)


@pytest.fixture
def store(project):
    shutil.copytree(STORE, project.store)
    prepare(project, 1)
    return FolderStore(project.store)


def assert_holds(store, commit, step, scratch):
    (attempt,) = finished_attempts(store, "drinks", commit)
    objects = Objects(store, scratch)
    assert attempt.format == 2
    assert msgspec.to_builtins(list(objects.get(attempt.corpus, Document))) == documents(step)
    held = [
        {"id": one.request.case_id, **msgspec.json.decode(msgspec.json.encode(one.reply))}
        for one in objects.get(attempt.replies, Outcome)
    ]
    assert held == list(replies(step))
    return attempt


def test_all_of_it_opens(tmp_path):
    store = FolderStore(STORE)
    assert_holds(store, COMMITS[0], 0, tmp_path)
    second = assert_holds(store, COMMITS[1], 1, tmp_path)
    assert [len(Parts.read(store, one).packs) for one in (second.corpus, second.replies)] == [2, 2]


def test_a_commit_is_rescored_against_the_other(project, store):
    rescored = project.run("--commit", "bbbb", "--rescore", "--baseline", "aaaa")
    assert (rescored.code, rescored.mean("MRR")) == (0, pytest.approx(19.25 / 20))
    assert rescored.suite["comparison"]["metrics"]["MRR"]["before"] == 1


def test_a_new_commit_uses_its_packs_and_pruning_takes_only_what_nothing_needs(
    project, store, tmp_path_factory
):
    def prune(*flags):
        pruned = project.rag_eval("prune", "--keep", 0, "--unknown-commits", *flags)
        return {key for key in pruned.json["keys"] if key.startswith("objects/")}

    old = [finished_attempts(store, "drinks", commit)[0] for commit in COMMITS]
    packs = {
        pack for one in (old[1].corpus, old[1].replies) for pack in Parts.read(store, one).packs
    }
    for commit in COMMITS:
        # Without a report a commit may be in progress; with a verdict it keeps its baseline.
        store.put(f"reports/{commit}/{old[1].id.partition('-')[0]}-drinks-report.json", b"{}")
    shutil.rmtree(project.store / "verdicts")
    assert prepare(project, 2).run("--commit", "cccc").code == 0
    new = assert_holds(store, "cccc", 2, tmp_path_factory.mktemp("scratch"))
    assert {*Parts.read(store, new.corpus).packs, *Parts.read(store, new.replies).packs} == packs

    store.put(unfinished := f"unfinished/drinks/cccc/ab12/{new.id}.0.jsonl", b"")
    # Another machine's run may be about to name any pack or corpus.
    assert prune() == {parts_key(one.replies) for one in old}
    gone = prune("--idle")
    assert parts_key(old[1].corpus) in gone and not gone & set(map(object_key, packs))
    assert_holds(store, "cccc", 2, tmp_path_factory.mktemp("scratch"))

    store.delete(unfinished)
    passages = set(map(object_key, Parts.read(store, new.replies).packs))
    assert prune() == {parts_key(new.replies)}
    assert prune("--idle") >= passages


def test_a_lost_pack_is_told_and_evaluating_again_mends_it(project, store):
    (attempt,) = finished_attempts(store, "drinks", "bbbb")
    for content_hash in (attempt.corpus, attempt.replies):
        store.delete(object_key(list(Parts.read(store, content_hash).packs)[-1]))
    project.run("--commit", "bbbb", "--rescore").refused("is missing", "Evaluate the commit again")
    assert project.run("--commit", "bbbb").mean("MRR") == pytest.approx(19.25 / 20)
    assert project.run("--commit", "bbbb", "--rescore").code == 0
