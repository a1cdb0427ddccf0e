import json
import random
import string

import pytest

from rag_eval_pipeline import credentials
from rag_eval_pipeline.credentials import protect_variable, redact, redact_log, shapes
from rag_eval_pipeline.credentials.written import concealed
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.llm.provider import make_provider
from rag_eval_pipeline.stages.suite.plan import plan_targets
from rag_eval_pipeline_tests.credentials.echoes import echoes

URL = "http://127.0.0.1:1/query"
KEY = "Zq81Lm90xYv3Tt7Qw"


def pieces(text, length=10):
    return {text[start : start + length] for start in range(len(text) - length + 1)}


def test_no_stretch_of_a_random_secret_is_left_in_any_spelling():
    chance, letters = random.Random(1), string.ascii_letters + string.digits
    alphabets = ["0123456789abcdef", string.ascii_lowercase, letters, letters + "+/=_-"]
    alphabets.append(letters + string.punctuation + "é€")
    for number in range(200):
        secret = "".join(chance.choices(alphabets[number % 5], k=chance.randint(16, 48)))
        protect_variable("ANYTHING", secret)
        for echo in echoes(secret):
            struck = redact(f"before {echo} after")
            assert struck.startswith("before ") and struck.endswith(" after")
            assert not pieces(echo) & pieces(struck), (secret, echo, struck)


@pytest.mark.parametrize(
    ("value", "part"),
    [
        (f"DefaultEndpointsProtocol=https;AccountName=docs;AccountKey={KEY}/+a==", f"{KEY}/+a=="),
        ("host=db user=me password=hunter22 sslmode=require", "hunter22"),
        ("host=db password='open sesame' port=5432", "open sesame"),
        ("Server=db;Uid=me;Pwd={semi;colon};", "semi;colon"),
        ("postgres://me:p%40ss-word@db/app", "p@ss-word"),
        ("https://docs.example.com/c?sv=2024&sig=Qw7%2BTt3vYx09mL", "Qw7+Tt3vYx09mL"),
        (f"https://hooks.example.com/services/team/{KEY}", KEY),
        (json.dumps({"type": "account", "private_key": f"BEGIN\n{KEY}\nEND"}), KEY),
        ("Bearer let-me-in-2", "let-me-in-2"),
    ],
)
def test_a_credential_within_a_value_is_struck_by_itself(value, part):
    protect_variable("CONNECTION", value)
    assert redact(f"Wrong: {part}.") == "Wrong: [redacted]."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STAGE", "production"),
        ("STAGE", "producción"),
        ("MODEL", "gpt-4o-mini-2024-07-18"),
        ("MODEL", "sentence-transformers/all-MiniLM-L6-v2"),
        ("MODEL", "llama3.2:70b"),
        ("COLLECTION", "SupportDocuments_v2"),
        ("DOCS", "https://docs.example.com/knowledge-base"),
        ("MAX_TOKENS", "128000"),
        ("SORT_KEY", "created_at"),
        ("AUTH_MODE", "pass-through"),
        ("POSTGRES_PASSWORD", "postgres"),
    ],
)
def test_an_ordinary_value_leaves_replies_whole_and_is_struck_from_logs(name, value):
    protect_variable(name, value)
    assert redact(f"It is {value}.") == f"It is {value}."
    assert redact_log(f"It is {value}.") == "It is [redacted]."


@pytest.mark.parametrize("name", ["OPENAIKEY", "PGPASSWORD", "TOKEN_PROD", "api_key_2"])
def test_words_under_a_credentials_name_are_struck_from_replies(name):
    protect_variable(name, "correct-horse-7")
    assert redact("correct-horse-7") == "[redacted]"


def test_paths_commits_and_what_is_declared_plain_are_no_secrets(tmp_path):
    (folder := tmp_path / KEY).mkdir()
    credentials.declare_plain(["INDEX"])
    values = {"DOCS": str(folder), "GIT_SHA": "3f9a" * 10, "INDEX": "kb_7f3a9c2e41d0"}
    for name, value in values.items():
        protect_variable(name, value)
    assert redact_log(str(values)) == str(values)


def test_secrets_that_overlap_are_both_struck_whole():
    credentials.protect("first-secret-shared")
    credentials.protect("shared-and-second")
    assert redact("a first-secret-shared-and-second b") == "a [redacted] b"


def test_an_inherited_variable_costs_a_reply_nothing_unless_it_is_a_credential(monkeypatch):
    for name, value in {"BUCKET": f"docs-{KEY}", "DB": "pg://me:hunter22@db/x"}.items():
        monkeypatch.setenv(name, value)
    credentials.protect_inherited()
    assert redact(f"docs-{KEY} hunter22") == f"docs-{KEY} [redacted]"
    assert redact_log(f"docs-{KEY}") == "[redacted]"


def target(**options):
    return plan_targets({"type": "http", "url": URL, **options}, "target")


@pytest.mark.parametrize(
    "name", ["X-Password", "Authorization", "X-Key", "Ocp-Apim-Subscription-Key"]
)
def test_one_rule_refuses_a_written_header_for_targets_uploads_and_models(name):
    for make in (
        lambda headers: target(headers=headers),
        lambda headers: target(upload={"type": "http", "url": URL, "headers": headers}),
        lambda headers: make_provider({"provider": "anthropic", "headers": headers}, "llm"),
    ):
        make({name: "${NAME}"})
        with pytest.raises(ConfigError, match="looks like a credential") as refused:
            make({name: "hunter22"})
        assert "hunter22" not in str(refused.value)


def test_a_bare_key_is_refused_in_a_query_and_in_a_body_only_if_it_is_random():
    target(body={"q": "{question}", "key": "title", "page_token": "2"})
    for options in ({"params": {"key": "abc"}}, {"body": {"q": "{question}", "key": KEY}}):
        with pytest.raises(ConfigError, match="looks like a credential"):
            target(**options)


def test_stored_settings_keep_what_is_readable_and_still_show_every_change():
    def settings(key):
        return {
            "url": URL,
            "params": {"tenant": key, "top_k": "{k}"},
            "command": ["serve", key],
            "launch": {"start": f"serve {key}", "set_env": {"SIZE": "800", "OTHER": key}},
            "upload": {"body": {"x": key}, "update": {"url": f"{URL}?x={key}"}},
        }

    stored, other = concealed(settings(KEY)), concealed(settings(KEY[::-1]))
    assert KEY not in json.dumps(stored) and concealed(stored) == stored
    assert [name for name in stored if stored[name] == other[name]] == ["url"]
    assert (stored["params"]["top_k"], stored["launch"]["set_env"]["SIZE"]) == ("{k}", "800")


def test_the_names_that_fingerprints_leave_out_stay_the_same():
    secret = ["HF_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "api_key_2", "TOKEN_PROD"]
    other = ["TOKEN_LIMIT", "TOKENIZERS_PARALLELISM", "SORT_KEY", "AUTH_MODE", "MONKEY", "AUTHOR"]
    assert list(filter(shapes.has_secret_word, secret + other)) == secret
