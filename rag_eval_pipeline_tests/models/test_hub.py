import json
import os
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rag_eval_pipeline.errors import ModelError
from rag_eval_pipeline.models.hub import pin

COMMIT = "ab" * 20
FILES = {"config.json": b"{}", "model.safetensors": bytes(3_500_000)}
SCRIPT = """
import contextlib, json, sys
from rag_eval_pipeline.errors import ModelError
from rag_eval_pipeline.models import hub

class Shown(hub.Progress):
    @contextlib.contextmanager
    def task(self, description, total=None):
        done = []
        yield done.append
        found.append([description, total, sum(done)])

found = []
for name in sys.argv[1:]:
    try:
        model = hub.pin(name, owner="team")
        found.append(model.described())
        hub._download_weights(model, Shown())
    except ModelError as error:
        found.append([type(error).__name__, str(error)])
assert not {"torch", "transformers"} & set(sys.modules)
print(json.dumps(found))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        known = self.path.startswith("/team/encoder/resolve/")
        name = self.path.rpartition("/")[2]
        content = FILES[name] if known else b""
        self.send_response(200 if known else 404)
        headers = {"X-Repo-Commit": COMMIT, "ETag": sha256(content).hexdigest()} if known else {}
        for header in (headers or {"X-Error-Code": "RepoNotFound"}).items():
            self.send_header(*header)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


def test_a_hub_name_is_pinned_online_and_remembered_offline(tmp_path):
    def run(*names, **settings):
        endpoint = f"http://127.0.0.1:{server.server_port}"
        inherited = {name: value for name, value in os.environ.items() if name[:3] != "HF_"}
        env = inherited | {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path)} | settings
        env["HF_HUB_DISABLE_TELEMETRY"] = "1"
        done = subprocess.run([sys.executable, "-c", SCRIPT, *names], env=env, capture_output=True)
        assert done.stderr.decode() == ""
        return json.loads(done.stdout)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        pinned, download, (kind, message) = run("encoder", "team/encodr")
        server.shutdown()
    assert pinned == {"model": "team/encoder", "revision": COMMIT}
    assert download == ["Downloading team/encoder (MB)", 3, 3]
    assert kind == "ModelError"
    assert "'team/encodr'" in message
    assert "Check the name" in message

    remembered, (kind, _) = run("encoder", "team/other", HF_HUB_OFFLINE="1")
    assert remembered == pinned
    assert kind == "HubUnreachable"


def test_a_commit_is_taken_as_given():
    assert pin("nobody/nothing", COMMIT).revision == COMMIT


def test_a_folder_is_pinned_by_its_content(tmp_path):
    for name, weights in {"one": "1", "copy": "1", "retrained": "2"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text("{}")
        (tmp_path / name / "model.safetensors").write_text(weights)
    one, copy, retrained = (pin(name, base=tmp_path) for name in ("one", "copy", "retrained"))
    assert one.revision == copy.revision != retrained.revision
    assert one.folder == tmp_path / "one"


def test_a_path_without_a_model_is_not_sought_on_the_hub(tmp_path):
    with pytest.raises(ModelError, match="no model in the folder"):
        pin("./absent", base=tmp_path)
