import errno
import gzip
import os

import pytest

from rag_eval_pipeline.config import S3Config
from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.records import Document, Outcome, Reply, Request
from rag_eval_pipeline.store.attempts import Journal
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.store.objects import Objects, object_key
from rag_eval_pipeline.store.opening import OutboxStore
from rag_eval_pipeline.store.s3 import S3Store
from rag_eval_pipeline_tests.support.projects import CASES
from rag_eval_pipeline_tests.support.servers import free_port


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return FolderStore(tmp_path / "store")
    server = request.getfixturevalue("s3")
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    return S3Store(f"s3://{server.bucket}/team/", S3Config())


def test_both_stores_behave_alike(store, tmp_path):
    assert (store.get("a/x"), store.exists("a/x"), store.keys("a")) == (None, False, [])
    assert not store.get_file("a/x", tmp_path / "copy") and not (tmp_path / "copy").exists()
    for key in ("a/x", "a/b/y", "ab/z"):
        store.put(key, key.encode())
    assert store.keys("a") == ["a/b/y", "a/x"]
    assert store.get_file("a/x", tmp_path / "copy")
    store.put_file("c", tmp_path / "copy")
    store.delete("a/x")
    store.delete("a/x")
    assert (store.get("c"), store.keys("")) == (b"a/x", ["a/b/y", "ab/z", "c"])


def test_an_object_that_was_changed_is_never_read(tmp_path_factory):
    store = FolderStore(tmp_path_factory.mktemp("store"))

    def objects():
        return Objects(store, tmp_path_factory.mktemp("scratch"))

    content = objects().put([Document("a", "é")])
    assert list(objects().get(content, Document)) == [Document("a", "é")]
    store.put(object_key(content), gzip.compress(b'{"id":"a","text":"e"}\n'))
    with pytest.raises(StoreError, match="damaged"):
        objects().get(content, Document)


def test_a_journal_is_recovered_on_another_machine_and_past_half_a_line(store, tmp_path):
    def journal(machine, system="same"):
        return Journal(store, tmp_path / machine, "suite", "abc", system)

    outcome = Outcome(Request("q", "?"), Reply("yes"), asked_in="first")
    with journal("one").recording("first") as record:
        record(outcome)
    (local,) = (tmp_path / "one").rglob("*.jsonl")
    local.write_bytes(local.read_bytes() + b'{"request": {"case')
    assert outcome in journal("one").recover(())
    assert journal("two").recover(()) == [outcome]
    assert journal("two").recover({"first"}) == journal("one", "changed").recover(()) == []
    journal("one").discard({"first"})
    assert journal("one").recover(()) == []


def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied", path)

    # A folder's mode would not stop root.
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="Permission denied"):
        patch.setattr(os, "scandir", refuse)
        FolderStore(tmp_path).keys("verdicts")


@pytest.mark.parametrize("blocked", ["objects", "attempts", "reports"])
def test_an_outbox_publishes_nothing_before_what_it_names(tmp_path, blocked):
    keys = ["objects/a", "attempts/s/c/i/manifest.json", "reports/c/t-report.md", "verdicts/s/c/i"]
    outbox = OutboxStore(FolderStore(tmp_path / "remote"), tmp_path / "outbox")
    for key in keys:
        outbox.waiting.put(key, b"")
    outbox.remote.put(blocked, b"a file in the folder's place")
    outbox.publish()
    at = [key.partition("/")[0] for key in keys].index(blocked)
    assert outbox.waiting.keys("") == sorted(keys[at:]) and outbox.unpublished()


def test_a_store_of_a_newer_format_is_refused(project):
    project.write(".rag-eval/format.json", '{"format": 2}')
    project.configure().run().refused("has format 2", "Upgrade")


def test_a_run_publishes_to_s3_and_another_machine_rescores_from_it(project, s3, tmp_path):
    project.write("cases.jsonl", [case | {"answers": ["Two minutes."]} for case in CASES])
    variables = dict(s3.variables)
    endpoint = {"endpoint_url": variables.pop("AWS_ENDPOINT_URL")}
    project.configure({"store": f"s3://{s3.bucket}/team", "s3": endpoint})
    finished = project.run("--commit", "abc123", **variables)
    assert finished.code == 0, finished.stderr
    (key,) = (
        key for key in s3.keys("team/reports/abc123/") if key.endswith("-drinks-answers.json")
    )
    assert finished.suite["reports"]["answers.json"] == f"s3://{s3.bucket}/{key}"
    assert [method for method, path in s3.requests if path.endswith(key)] == ["PUT"]
    assert s3.client.head_object(Bucket=s3.bucket, Key=key)["ContentType"] == "application/json"
    elsewhere = {"RAG_EVAL_HOME": str(tmp_path / "other"), **variables}
    rescored = project.run("--commit", "abc123", "--rescore", **elsewhere)
    assert rescored.suite["metrics"] == finished.suite["metrics"]


def test_an_unreachable_bucket_is_told_before_any_work(project, s3):
    project.configure({"store": "s3://no-such-bucket"}, corpus="absent.jsonl")
    project.run(**s3.variables).refused("NoSuchBucket", "Create the bucket")
    closed = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "AWS_MAX_ATTEMPTS": "1"}
    project.run(**s3.variables | closed).refused("Could not connect", "endpoint")
    project.run(AWS_ENDPOINT_URL=s3.variables["AWS_ENDPOINT_URL"]).refused("no AWS credentials")


@pytest.mark.parametrize("refused", ["/reports/", "/objects/"])
def test_results_that_cannot_be_uploaded_are_kept_and_published_by_the_next_run(
    project, s3, refused
):
    project.configure({"store": f"s3://{s3.bucket}"})
    s3.refuse = lambda method, path: method == "PUT" and refused in path
    finished = project.run("--commit", "aaaa", **s3.variables)
    finished.refused("AccessDenied", "running again publishes them")
    assert finished.mean("MRR") == 1 and "MRR" in finished.report("report.md")
    assert s3.keys("reports") == []
    assert bool(s3.keys("attempts")) == (refused == "/reports/")

    s3.refuse = lambda method, path: False
    assert project.run("--commit", "bbbb", **s3.variables).code == 0
    assert any(key.endswith("-report.md") for key in s3.keys("reports/aaaa/"))
    assert len(s3.keys("attempts/drinks/aaaa/")) == 1
    assert not [path for path in (project.store / "outbox").rglob("*") if path.is_file()]
