"""The server's guards, over a real socket."""

import stat

import httpx2
import pytest

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.review.server import ReviewServer
from rag_eval_pipeline_tests.support.reviews import serving


def test_only_its_own_page_with_the_token_can_read_and_label(desk):
    desk.evaluate_both()
    with (
        desk.session() as session,
        serving(session) as server,
        httpx2.Client(base_url=server.url.partition("?")[0], trust_env=False) as client,
    ):

        def post(path, token=server.token, **request):
            return client.post(path, params={"token": token}, **request)

        assert server.server_address[0] == "127.0.0.1"
        assert "default-src 'none'" in client.get(server.url).headers["Content-Security-Policy"]
        subject = post("/state", json={}).json()["waiting"][0]["subject"]
        change = {"subject": subject, "mark": {"version": "a", "grade": 1}}
        calls = {"/state": {}, "/card": subject, "/suggestion": subject, "/change": change}
        for token in ("", "é", server.token[:-1], session.key):
            assert client.get("/", params={"token": token}).status_code == 403
            for path, body in calls.items():
                assert post(path, token, json=body).status_code == 403
        for headers in (
            {"Host": f"other.example:{server.server_port}"},
            {"Host": "localhost.other.example"},
            {"Origin": "http://other.example"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
            {"Content-Type": "text/plain"},
        ):
            for path, body in calls.items():
                assert post(path, json=body, headers=headers).status_code == 403

        def status(**request):
            return post("/change", **request).status_code

        assert status(json=change | {"mark": {"version": "a", "grade": 9}}) == 400
        assert status(content="{", headers={"Content-Type": "application/json"}) == 400
        assert client.get("/rag-eval.yaml", params={"token": server.token}).status_code == 404
        assert post("/state", json={"kind": "other"}).status_code == 400
        assert desk.labels() == []

        # The page keeps a label that cannot be saved yet.
        desk.label_file.write_text("<<<<<<< HEAD\n")
        assert status(json=change) == 503
        desk.label_file.unlink()
        assert status(json=change, headers={"Origin": str(client.base_url).rstrip("/")}) == 200
        assert len(desk.labels()) == 1

        with server.opener(desk.project.root) as opener:
            assert server.token not in str(opener)
            assert stat.S_IMODE(opener.parent.stat().st_mode) == 0o700
        assert not opener.exists()
        with ReviewServer(session, 0) as restarted:
            assert restarted.token != server.token
        with pytest.raises(ConfigError, match="Cannot listen on port"):
            ReviewServer(session, server.server_port)
