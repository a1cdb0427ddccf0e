"""init finds the request. The services check theirs with pydantic, as FastAPI does."""

import json
from typing import Literal

import pytest
import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from rag_eval_pipeline_tests.support.live_targets import ask_one, ids
from rag_eval_pipeline_tests.support.rag_service import RagService, Raw
from rag_eval_pipeline_tests.support.reply_shapes import CASES, KNOWN, serving

ASKED = KNOWN[1].question
answering = serving(lambda turn: {"answer": turn.answer, "sources": turn.names})


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Inner(Model):
    question: str
    chat_history: list[str]


class Nested(Model):
    input: Inner
    config: dict = {}


class Settings(Model):
    top_k: int
    mode: Literal["hybrid", "dense"]


class Wording(Model):
    wording: str


class Deep(Model):
    settings: Settings
    payload: Wording
    stream: bool


class Message(Model):
    role: str
    content: str


class Chat(Model):
    messages: list[Message]
    user_id: str


class Query(Model):
    query: str
    filter: dict | None = None


class Batch(Model):
    queries: list[Query]


class InCollection(Model):
    collection: str
    query: str


def validating(model, described=False, details=True):
    schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
    schemas = schema.pop("$defs", {}) | {"Body": schema}
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Body"}}}
    paths = {"/{tenant}/ask": {"post": {"requestBody": {"content": content}}}, "/": {"get": {}}}

    def respond(call):
        if call.method == "GET":
            found = described and call.path == "/api/openapi.json"
            return {"paths": paths, "components": {"schemas": schemas}} if found else Raw("", 404)
        try:
            model.model_validate(call.body)
        except ValidationError as error:
            problems = [one | {"loc": ["body", *one["loc"]]} for one in error.errors()]
            return Raw(json.dumps({"detail": problems if details else "Invalid"}), 422)
        return answering(call)

    return respond


def request_found(project, respond, *flags, path="/api/club/ask"):
    """The body that the written target sends for a question, and the notes."""
    project.write("cases.jsonl", CASES)
    with RagService(respond) as service:
        finished = project.rag_eval("init", "--url", service.url + path, *flags)
        assert finished.code == 0, finished.stderr
        config = yaml.safe_load((project.root / "rag-eval.yaml").read_text())
        assert ids(ask_one(config["suites"]["rag"]["target"], ASKED)) == list(KNOWN[1].names)
    return service.calls[-1].body or service.calls[-1].query, " ".join(finished.json["notes"])


@pytest.mark.parametrize(
    "told", [{}, {"described": True, "details": False}], ids=["422", "OpenAPI"]
)
@pytest.mark.parametrize(
    ("model", "expected", "noted"),
    [
        (Nested, {"input": {"question": ASKED, "chat_history": []}}, "input.chat_history: []"),
        (
            Deep,
            {
                "settings": {"top_k": 10, "mode": "hybrid"},
                "payload": {"wording": ASKED},
                "stream": False,
            },
            'settings.mode: "hybrid"',
        ),
        (
            Chat,
            {"messages": [{"role": "user", "content": ASKED}], "user_id": "rag-eval"},
            "user_id",
        ),
        (Batch, {"queries": [{"query": ASKED}]}, ""),
    ],
)
def test_a_nested_request_is_worked_out(project, model, told, expected, noted):
    body, notes = request_found(project, validating(model, **told))
    assert body == expected
    assert noted in notes and bool(notes) == bool(noted)


@pytest.mark.parametrize("described", [False, True])
def test_a_value_that_only_the_user_knows_is_asked_for(project, described):
    respond = validating(InCollection, described)
    with RagService(respond) as service:
        finished = project.rag_eval("init", "--url", f"{service.url}/api/club/ask")
    finished.refused("also needs 'collection'", "--body")
    body, _ = request_found(project, respond, "--body", '{"collection": "club"}')
    assert body == {"collection": "club", "query": ASKED}


def test_a_service_cannot_have_a_secret_sent_to_it(project):
    class Asking(Model):
        query: str
        mode: Literal["${PRIVATE}"]

    with RagService(validating(Asking, described=True)) as service:
        url = f"{service.url}/api/club/ask"
        project.rag_eval("init", "--url", url, PRIVATE="private-value").refused("'mode'")
    assert "private-value" not in str([call.body for call in service.calls])


def test_a_dotted_field_is_nested(project):
    flags = ("--field", "input.question", "--body", '{"input": {"chat_history": []}}')
    body, notes = request_found(project, validating(Nested, details=False), *flags)
    assert (body, notes) == ({"input": {"chat_history": [], "question": ASKED}}, "")


def needing(test, refusal):
    return lambda call: answering(call) if test(call.body or {}) else refusal


def test_the_issues_of_zod_are_read(project):
    issues = [{"code": "invalid_type", "expected": "string", "path": ["data", "ask"]}]
    refusal = Raw(json.dumps({"success": False, "error": {"issues": issues}}), 400)
    body, _ = request_found(project, needing(lambda body: "data" in body, refusal))
    assert body == {"data": {"ask": ASKED}}


@pytest.mark.parametrize(
    "refusal",
    [
        Raw("KeyError", 500),
        {"error": "no message"},
        {"code": 102, "message": "Please say something."},
        {"answer": "How can I help?", "sources": []},
        {"answer": "Welcome.", "sources": ["welcome.md"]},
    ],
    ids=str,
)
def test_a_service_that_misses_the_question_without_a_400(project, refusal):
    body, notes = request_found(project, needing(lambda body: "message" in body, refusal))
    assert (body, notes) == ({"message": ASKED}, "")


def test_the_ai_sdk_gets_its_messages_in_parts(project):
    def has_parts(body):
        return "parts" in body.get("messages", [{}])[0]

    body, _ = request_found(project, needing(has_parts, Raw("", 500)))
    assert body["messages"][0]["parts"] == [{"type": "text", "text": ASKED}]


def test_a_well_known_path_gets_its_documented_request(project):
    respond = needing({"inputs", "query", "user"}.issubset, Raw("invalid_param", 400))
    body, _ = request_found(project, respond, path="/v1/chat-messages")
    assert body["query"] == ASKED


def test_history_that_would_not_be_sent_is_pointed_out(project):
    project.write("golden.jsonl", [CASES[0] | {"history": [{"question": "Hi", "answer": "Hello"}]}])
    _, notes = request_found(project, answering, "--field", "query")
    assert "Some cases have history, which this request does not send" in notes
