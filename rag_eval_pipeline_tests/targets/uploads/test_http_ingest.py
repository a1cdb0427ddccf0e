import itertools
import json
import shutil
from urllib.parse import unquote

import pytest

from rag_eval_pipeline.config import S3Config
from rag_eval_pipeline.errors import ConfigError, RagEvalError, TargetError
from rag_eval_pipeline.records import Document
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.store.s3 import S3Store
from rag_eval_pipeline.targets.uploads.destination import UploadHistoryFile
from rag_eval_pipeline_tests.support.deployments import OTHER_SHA, SHA, deployed
from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.terminal import raises_showing


class IngestServer(JsonServer):
    """PUT /documents/ID stores under that id; POST /documents gives out one of its own."""

    def __init__(self):
        self.documents = {}
        self.backlog = 0
        self._ids = itertools.count(1)
        super().__init__()

    def respond(self, call):
        id_ = unquote(call.path.removeprefix("/documents").removeprefix("/"))
        if call.path == "/status":
            self.backlog = max(0, self.backlog - 1)
            return 200, {"queued": self.backlog, "held": len(self.documents)}
        if call.method == "GET":
            start = int(call.query.get("from", 0))
            rows = [{"key": key, "name": one["id"]} for key, one in self.documents.items()]
            onward = start + 25 if start + 25 < len(rows) else None
            return 200, {"rows": rows[start:onward], "next": onward}
        if call.method == "DELETE":
            return (200, {}) if self.documents.pop(id_, None) else (404, {})
        id_ = id_ or str(next(self._ids))
        self.documents[id_] = call.body
        self.backlog += 1
        return 201, {"key": id_}

    def texts(self):
        return " ".join(sorted(one["text"] for one in self.documents.values()))


@pytest.fixture
def server():
    with IngestServer() as server:
        yield server


@pytest.fixture
def by_our_ids(server):
    one = f"{server.url}/documents/{{id}}"
    return {"url": one, "method": "put", "delete": {"url": one}, "synchronous": True}


@pytest.fixture
def by_its_ids(server):
    everything = f"{server.url}/documents"
    listing = {"items": "$.rows[*]", "id": "$.name", "next": "$.next", "cursor": "from"}
    return {
        "url": everything,
        "id_path": "$.key",
        "list": {"url": everything, **listing},
        "delete": {"url": f"{everything}/{{remote_id}}"},
        "synchronous": True,
    }


@pytest.fixture
def upload(tmp_path):
    def run(documents, block, commit=SHA, suite="drinks", store="store", **target):
        if isinstance(documents, str):
            documents = [Document(text[0], text) for text in documents.split()]
        options = {"upload": {"type": "http", "backoff": 0.001, **block}, **target}
        with deployed(tmp_path, options, commit=commit, suite=suite, store=store) as deployment:
            prepared = deployment.prepare(documents)
            deployment.confirm()
            return prepared

    return run


@pytest.mark.parametrize("kind", ["by_our_ids", "by_its_ids"])
def test_it_reconciles_and_leaves_other_documents_alone(upload, server, request, kind):
    block = request.getfixturevalue(kind)
    server.documents["theirs"] = {"id": "theirs", "text": "z"}
    assert upload("a b c", block).index == "built"
    server.writes()
    assert upload("a b c", block).counts["unchanged"] == 3 and server.writes() == []
    prepared = upload("a2 b d", block)
    assert server.texts() == "a2 b d z"
    assert prepared.counts == {"created": 1, "updated": 1, "removed": 1, "unchanged": 1}
    held = {one["id"]: key for key, one in server.documents.items() if key != "theirs"}
    assert json.loads(prepared.exports["id_mapping.json"]) == held
    assert prepared.ids == (held if kind == "by_its_ids" else None)


@pytest.mark.parametrize("kind", ["by_our_ids", "by_its_ids"])
def test_faults_and_a_lost_store_leave_no_duplicate(upload, server, request, kind):
    documents = [Document(f"d{number:03}", f"t{number:03}") for number in range(80)]
    server.fail_share(0.2)
    for store in ("store", "lost"):
        upload(documents, request.getfixturevalue(kind), store=store)
        assert server.texts() == " ".join(document.text for document in documents)
    assert any(took_effect for method, took_effect in server.faults if method != "GET")


@pytest.mark.parametrize("kind", ["by_our_ids", "by_its_ids"])
@pytest.mark.parametrize("machine", ["the same", "another"])
def test_a_copy_of_the_store_does_not_hide_what_a_branch_changed(
    upload, server, request, kind, machine, tmp_path, monkeypatch
):
    """As CI does with a cached store: each job starts from main's copy, on any runner."""

    def job(name, documents):
        shutil.copytree(tmp_path / "store", tmp_path / name)
        if machine == "another":
            monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / f"{name}-runner"))
        return upload(documents, block, store=name)

    block = request.getfixturevalue(kind)
    upload("a b c", block)
    job("edit", "a2 b")
    assert server.texts() == "a2 b"
    assert (job("revert", "a b c").index, server.texts()) == ("built", "a b c")
    job("addition", "a b c d")
    warnings = job("readme", "a b c").warnings
    assert ("knows nothing of: 'd'" in str(warnings)) == (kind == "by_its_ids")


def test_only_a_bucket_vouches_for_a_system_on_another_machine(tmp_path, s3, monkeypatch):
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    for store in (FolderStore(tmp_path), S3Store(f"s3://{s3.bucket}", S3Config())):
        UploadHistoryFile(store, "place", is_local=False).save()
        again = UploadHistoryFile(store, "place", is_local=False)
        assert again.may_be_stale == isinstance(store, FolderStore)


def test_a_change_is_in_the_history_before_it_is_sent(upload, server, by_our_ids, tmp_path):
    upload("a b", by_our_ids)
    (record,) = (tmp_path / "store/uploads").iterdir()
    seen = []
    server.fault = lambda call: seen.append(json.loads(record.read_text())["documents"])
    upload("a2 b", by_our_ids)
    assert [(bool(sent["a"][2]), bool(sent["b"][2])) for sent in seen] == [(False, True)]


def test_an_update_request_keeps_the_id(upload, server, by_its_ids):
    block = by_its_ids | {"update": {"url": f"{server.url}/documents/{{remote_id}}"}}
    assert upload("a b", block).ids == upload("a2 b", block).ids
    assert server.texts() == "a2 b"


def test_documents_stay_data(upload, server, by_our_ids):
    text = 'He said "{id}" \\ {title} ${port}\n'
    ids = ["a/../b?c=d#e f", "%2F", "{text}", "お茶"]
    body = {"id": "{id}", "text": "{text}", "both": ["{title}: {text}", 1], "meta": "{metadata}"}
    upload([Document(id_, text, "T", {"n": [1]}) for id_ in ids], by_our_ids | {"body": body})
    assert server.documents == {
        id_: {"id": id_, "text": text, "both": [f"T: {text}", 1], "meta": {"n": [1]}} for id_ in ids
    }


def test_an_id_that_would_name_the_collection_is_refused(upload, server, by_our_ids):
    with pytest.raises(TargetError, match="names a whole collection"):
        upload([Document("a", "text"), Document("..", "text")], by_our_ids)
    assert server.calls == []


def test_a_document_stays_while_another_suite_has_it(upload, server, by_our_ids):
    upload("a b", by_our_ids, suite="one")
    upload("a c", by_our_ids, suite="other")
    upload("b", by_our_ids, suite="one")
    assert server.texts() == "a b c"
    upload("c", by_our_ids, suite="other")
    assert server.texts() == "b c"


def test_what_cannot_be_removed_is_named(upload, by_our_ids):
    block = by_our_ids | {"delete": None}
    upload("a b", block)
    assert "left the corpus and can still be retrieved: 'b'" in upload("a", block).warnings[0]


def test_resend_has_each_commit_build_the_index(upload, server, by_our_ids):
    status = {"url": f"{server.url}/status", "documents": "$.held"}
    block = by_our_ids | {"resend": True, "status": status}
    origins = [upload("a b", block, commit).index for commit in (SHA, SHA, OTHER_SHA)]
    assert (origins, len(server.writes())) == (["built", "verified", "built"], 4)


def test_a_target_that_was_emptied_is_filled_again_or_doubted(upload, server, by_our_ids):
    upload("a b", by_our_ids)
    server.documents.clear()
    blind = upload("a b", by_our_ids)
    assert blind.index == "unknown" and "nothing shows that the target still" in blind.warnings[0]
    status = {"url": f"{server.url}/status", "documents": "$.held"}
    assert (upload("a b", by_our_ids | {"status": status}).index, server.texts()) == (
        "built",
        "a b",
    )


def test_a_launched_system_is_not_assumed_to_remember(upload, server, by_our_ids, repository):
    commit = repository.commit()
    for _ in range(2):
        server.documents.clear()
        assert upload("a b", by_our_ids, commit, launch={}).index == "built"
        assert server.texts() == "a b"


def test_the_queue_is_waited_for(upload, server, by_our_ids):
    block = by_our_ids | {"synchronous": False}
    assert "does not report on its index" in upload("a", block, store="other").warnings[0]
    status = {"url": f"{server.url}/status", "pending": "$.queued"}
    assert (upload("a b c d", block | {"status": status}).index, server.backlog) == ("built", 0)


@pytest.mark.parametrize(
    "said", [{"error": 1}, {"ok": False}, {"Status": "ERROR"}, {"status": 500}]
)
def test_an_error_under_200_is_not_a_success(upload, server, by_our_ids, said):
    server.fault = lambda call: ((200, said | {"why": "no embedder"}), False)
    with raises_showing(TargetError, match=r"2 of 2 documents.*no embedder"):
        upload("a b", by_our_ids)


def test_counts_in_a_status_are_no_error(upload, server, by_our_ids):
    counts = {"queued": 0, "success": 0, "errors": 2}
    server.fault = lambda call: ((200, counts), False) if call.method == "GET" else None
    status = {"url": f"{server.url}/status", "pending": "$.queued"}
    assert upload("a b", by_our_ids | {"status": status}).index == "built"


def test_the_targets_own_ids_are_not_taken_for_ours(upload, server, by_its_ids):
    server.documents["1"] = {"id": "theirs", "text": "z"}
    rows = [{"id": "1", "name": "theirs"}]
    server.fault = lambda call: ((200, rows), False) if call.method == "GET" else None
    block = by_its_ids | {"id_path": "$.id", "list": {"url": by_its_ids["url"]}}
    with pytest.raises(RagEvalError) as refused:
        upload([Document("1", "ours")], block)
    assert server.texts() == "z"
    assert "set 'id' under 'list'" in str(refused.value)


def test_a_misread_listing_does_not_multiply_documents(upload, server, by_its_ids):
    with pytest.raises(TargetError, match="does not show them"):
        upload("a b", by_its_ids | {"list": by_its_ids["list"] | {"id": "$.wrong"}})
    assert server.texts() == "a b"


def test_the_token_goes_to_the_targets_host_only(upload, server, by_our_ids, monkeypatch):
    monkeypatch.setenv("TOKEN", "open-sesame")
    upload("a", by_our_ids, url=f"{server.url}/query", token_env="TOKEN")
    with JsonServer(lambda call: (200, {})) as other:
        upload("a2", by_our_ids, url=other.url, token_env="TOKEN")
    upload("a3", by_our_ids | {"token_env": "TOKEN", "headers": {"X-Api-Key": "{token}"}})
    sent = [(call.headers["Authorization"], call.headers["X-Api-Key"]) for call in server.calls]
    assert sent == [("Bearer open-sesame", None), (None, None), (None, "open-sesame")]


def test_a_401_is_sent_once(upload, server, by_our_ids):
    server.fault = lambda call: ((401, {}), False)
    with pytest.raises(TargetError, match=r"4 of 4 documents.*HTTP 401"):
        upload("a b c d", by_our_ids)
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id_path": "$.key"}, "could leave a duplicate"),
        ({"body": {"id": "{id}"}}, "needs {text}"),
        ({"update": {"url": "http://127.0.0.1:1/{id}", "body": {"t": "{title}"}}}, "needs {text}"),
        ({"body": {"text": "{text}", "title": "{titel}"}}, "Did you mean 'title'"),
        ({"body": {"text": "{text}", "kind": "{metadata.kind}"}}, "no placeholder {metadata.kind}"),
        ({"body": {"text": "{{text}}"}}, "no placeholder {{text}}"),
        ({"body": {"text": "{text}", "title": {"title": None}}}, 'write "{title}"'),
        ({"headers": {"Authorization": "Bearer abc"}}, "looks like a credential"),
        ({"delete": {"url": "http://127.0.0.1:1/documents"}}, "just one document"),
        ({"delete": {"url": "http://127.0.0.1:1/{id}"}}, "the same host"),
        ({"id_path": "$[", "upserts": True}, "not a JSON path"),
        ({"synchronus": True}, "Did you mean 'synchronous'"),
    ],
)
def test_options_that_cannot_work_are_refused(upload, by_our_ids, change, message):
    with pytest.raises(ConfigError, match=message):
        upload("a", by_our_ids | change)
