"""Models for tests: scripted ones, loopback servers in each provider's protocol, a real Ollama."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from rag_eval_pipeline.llm.chat import read_prose
from rag_eval_pipeline.llm.model import ModelPool
from rag_eval_pipeline.llm.provider import make_provider
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.prerequisites import missing
from rag_eval_pipeline_tests.support.servers import free_port, listening, stopping, wait_for

KEY = "key-for-tests-0123456789"
CORRECT = {"reason": "It matches.", "correct": True}
WRONG = {"reason": "It differs.", "correct": False}


def scripted(*replies, **options):
    return {"provider": "scripted", "replies": list(replies), **options}


def open_model(folder, block, store=None):
    """As a new command would open it."""
    pool = ModelPool(folder, lambda: store or FolderStore(folder / "store"))
    return pool.open(make_provider(block, "llm"), "llm")


def ask(model, text="Hi", schema=None):
    return model.ask(model.request("ground_truth", text, schema), read_prose).text


def ask_many(model, count):
    asked = [(model.request("ground_truth", str(n)), read_prose) for n in range(count)]
    return model.ask_all(asked, "Asking")


def _ollama(text, finish="stop"):
    message = {"role": "assistant", "content": text}
    counts = {"prompt_eval_count": 11, "eval_count": 7}
    return {"model": "m", "message": message, "done": True, "done_reason": finish, **counts}


def _anthropic(text, finish="end_turn"):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    content = [thinking, {"type": "text", "text": text[:2]}, {"type": "text", "text": text[2:]}]
    usage = {"input_tokens": 11, "output_tokens": 7}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    return {**head, "content": content, "stop_reason": finish, "usage": usage}


def _bedrock(text, finish="end_turn"):
    content = [{"reasoningContent": {"reasoningText": {"text": "Hm."}}}, {"text": text}]
    usage = {"inputTokens": 11, "outputTokens": 7, "totalTokens": 18}
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, "stopReason": finish, "usage": usage}


def _openai(text, finish="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    return {"id": "c", "choices": [{**choice, "finish_reason": finish}], "usage": usage}


BODIES = {"ollama": _ollama, "anthropic": _anthropic, "bedrock": _bedrock, "openai": _openai}


class ModelServer(JsonServer):
    """Sends what is in `first`, and from then on what `write` makes of the request's body."""

    def __init__(self, provider="ollama", write=lambda body: "Hello."):
        super().__init__()
        self.provider, self.write, self.first = provider, write, []

    def block(self, **options):
        own = {"provider": self.provider, "model": "m", "base_url": self.url, "backoff": 0}
        return own | options

    def respond(self, call):
        if call.method == "GET":
            return 200, {"models": []}
        if self.first:
            return self.first.pop(0)
        text = self.write(call.body)
        return 200, BODIES[self.provider](text if isinstance(text, str) else json.dumps(text))


@contextmanager
def real_ollama(scratch):
    """The address of a server that has the model "smol"."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rag-eval-tests"
    folder = Path(os.environ.get("RAG_EVAL_TESTS_CACHE") or cache) / "ollama"
    if not (folder / "imported").exists():
        missing("needs Ollama: run .ci/install-ollama")
    port = free_port()
    variables = {
        "HOME": str(scratch),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    with (scratch / "ollama.log").open("w") as log:
        server = subprocess.Popen(
            [folder / "env/bin/ollama", "serve"],
            env=os.environ | variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    with stopping(server):
        wait_for(lambda: listening(port), "Ollama")
        yield f"127.0.0.1:{port}"
