"""Azure's addresses and credentials, and extra headers, through the real clients."""

import pytest

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.llm.chat import CallFailed
from rag_eval_pipeline.llm.provider import make_provider, overlaid
from rag_eval_pipeline_tests.support.language_models import KEY, ask, open_model
from rag_eval_pipeline_tests.support.terminal import raises_showing

pytestmark = pytest.mark.parametrize("server", ["openai"], indirect=True)
AZURE_KEY = "azure-key-for-tests-42"
DEPLOYMENT = "/openai/deployments/judge"
DATED = {"api_version": "2024-10-21"}
# What Azure's console shows as the target URI.
PASTED = f"{DEPLOYMENT}/chat/completions?api-version=2024-10-21"
AS_OPENAI = {"provider": "openai", "api_key_env": "AZURE_OPENAI_API_KEY"}


@pytest.fixture(autouse=True)
def azure_key(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", AZURE_KEY)
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)


def azure(server, path="", **options):
    return {"provider": "azure", "model": "judge", "base_url": server.url + path} | options


@pytest.mark.parametrize(
    ("path", "options"),
    [("/", DATED), (DEPLOYMENT, DATED), (PASTED, {}), (PASTED, AS_OPENAI), ("", DATED | AS_OPENAI)],
)
def test_the_dated_api_gets_the_deployment_the_version_and_the_key(server, tmp_path, path, options):
    assert ask(open_model(tmp_path, azure(server, path, **options))) == "Hello."
    (call,) = server.calls
    assert call.path == f"{DEPLOYMENT}/chat/completions"
    assert call.query == {"api-version": "2024-10-21"}
    assert (call.headers["api-key"], call.headers["Authorization"]) == (AZURE_KEY, None)


@pytest.mark.parametrize("path", ["", "/openai", "/openai/v1/"])
def test_without_a_version_the_v1_api_is_used(server, tmp_path, monkeypatch, path):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url + path)
    ask(open_model(tmp_path, {"provider": "azure", "model": "judge"}))
    (call,) = server.calls
    assert (call.path, call.query) == ("/openai/v1/chat/completions", {})
    assert (call.body["model"], call.headers["Authorization"]) == ("judge", f"Bearer {AZURE_KEY}")


@pytest.mark.parametrize(
    ("given", "path"),
    [("?api-version=preview", "/openai/v1"), ("/models?api-version=2024-05-01-preview", "/models")],
)
def test_a_version_puts_no_deployment_into_another_apis_path(server, tmp_path, given, path):
    ask(open_model(tmp_path, azure(server, given)))
    (call,) = server.calls
    assert call.path == f"{path}/chat/completions"
    assert call.query == {"api-version": given.partition("=")[2]}


def test_recordings_follow_the_deployment_that_answers(server):
    def settings(path, **options):
        block = {"provider": "azure", "base_url": server.url + path, **DATED, **options}
        return make_provider(block, "llm").settings()

    assert settings(DEPLOYMENT) == settings("", model="judge")
    assert settings(DEPLOYMENT, model="gpt") != settings(f"{DEPLOYMENT}-2", model="gpt")


@pytest.mark.parametrize("version", [{}, DATED])
@pytest.mark.parametrize("provider", ["azure", "openai"])
@pytest.mark.parametrize(
    ("sent", "absent"), [("Authorization", "api-key"), ("api-key", "Authorization")]
)
def test_a_credential_in_headers_is_the_only_one_and_is_never_shown(
    server, tmp_path, monkeypatch, version, provider, sent, absent
):
    monkeypatch.setenv("ENTRA", "entra-token-for-tests")
    headers = {sent: "Bearer ${ENTRA}", "X-Team": "search"}
    server.first = [(401, {"error": "entra-token-for-tests has expired"})]
    with raises_showing(CallFailed, match=r"\[redacted\] has expired"):
        ask(open_model(tmp_path, azure(server, provider=provider, headers=headers, **version)))
    got = server.calls[0].headers
    assert got.get_all(sent) == ["Bearer entra-token-for-tests"]
    assert (got["X-Team"], got[absent]) == ("search", None)


def test_anthropic_sends_extra_headers_beside_its_key(server, tmp_path):
    server.provider = "anthropic"
    ask(open_model(tmp_path, server.block(headers={"X-Team": "search"})))
    assert server.calls[0].headers["X-Team"] == "search" and KEY in str(server.calls[0].headers)


def test_one_servers_headers_do_not_go_to_another(server):
    block = azure(server, headers={"api-key": "${AZURE_OPENAI_API_KEY}"}, **DATED)
    moved = overlaid(block, {"base_url": "http://127.0.0.1:1/v1"}, "judge")
    assert moved.keys() == {"provider", "model", "base_url"}


@pytest.mark.parametrize(
    ("path", "options", "said"),
    [
        ("", {"base_url": None}, "AZURE_OPENAI_ENDPOINT"),
        (DEPLOYMENT, {}, "needs an API version"),
        ("?api-version=1&api-key=written-out", {}, "no password or query"),
        ("", {"headers": {"api-key": "written-out"}}, "looks like a credential"),
        ("", {"headers": {"X-Team": "a\r\nHost: b"}}, "line break"),
        ("", {"headers": {"X-Team": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE is empty"),
    ],
)
def test_a_wrong_setting_is_told_before_any_call(server, tmp_path, path, options, said):
    with pytest.raises(ConfigError, match=said) as raised:
        open_model(tmp_path, azure(server, path, **options)).check()
    assert "written-out" not in str(raised.value) and not server.calls
