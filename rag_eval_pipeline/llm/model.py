"""Language models as the pipeline uses them: every request has a prompt, and is recorded."""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from rag_eval_pipeline.credentials import protect_inherited, protect_variable, redact
from rag_eval_pipeline.credentials.withheld import keep_withheld, withhold
from rag_eval_pipeline.errors import ConfigError, suggest
from rag_eval_pipeline.inputs.text import read_text
from rag_eval_pipeline.llm.calling import Budget, Calling, Usage, map_in_threads
from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Completion, Form, read_prose
from rag_eval_pipeline.llm.provider import ModelOptions, Provider
from rag_eval_pipeline.llm.recordings import FolderRecordings, Recordings, StoreRecordings
from rag_eval_pipeline.progress import SILENT, Progress
from rag_eval_pipeline.records import Turn, digest
from rag_eval_pipeline.store.base import Store

_BUILT_IN = Path(__file__).with_name("instructions")


@dataclass(frozen=True)
class Prompt:
    """The instructions for one task: a text file, which the configuration can replace."""

    instructions: str
    # A digest of the text, so it changes with every edit.
    version: str


def load_prompts(replaced: Mapping[str, str], folder: Path, where: str) -> dict[str, Prompt]:
    """`replaced` maps names to files, which are relative to `folder`."""
    prompts = {path.stem: _read_prompt(path, "built-in") for path in _BUILT_IN.glob("*.txt")}
    for name, file in replaced.items():
        if name not in prompts:
            raise ConfigError(
                f"{where}.prompts: there is no prompt '{name}'.", suggest(name, prompts)
            )
        prompts[name] = _read_prompt(folder / Path(file).expanduser(), "custom")
    return prompts


def _read_prompt(path: Path, origin: str) -> Prompt:
    text = "\n".join(read_text(path).strip().splitlines())
    if not text:
        raise ConfigError(f"The prompt {path} is empty.", "Write the instructions in it.")
    return Prompt(text, f"{origin}-{digest(text)[:8]}")


ValueT = TypeVar("ValueT")
# Turns a reply into a value, or raises ValueError; such a reply is never recorded.
Reader = Callable[[Completion], ValueT]


class _Greeting(Form):
    said: str


@cache
def _schema_of(form: type[Form]) -> dict[str, Any]:
    return form.model_json_schema()


class LanguageModel:
    """One provider's model. A request that has a recording is answered from it, without a call."""

    def __init__(
        self,
        provider: Provider[Any],
        prompts: Mapping[str, Prompt],
        recordings: Recordings,
        budget: Budget,
        progress: Progress = SILENT,
    ) -> None:
        self.provider = provider
        self.options: ModelOptions = provider.options
        self.name = f"{provider.name}/{self.options.model}"
        self.usage = Usage()
        self._settings = provider.settings()
        self._prompts = prompts
        self._recordings = recordings
        self._progress = progress
        self._calling = Calling(provider, budget, self.usage)
        self._settled: dict[str, Completion | CallFailed] = {}
        self._locks: dict[str, threading.Lock] = {}

    def check(self) -> None:
        """Strict replay needs no client and no key."""
        if self.options.mode != "replay":
            self.provider.check()

    def greet(self) -> str:
        """Make one short call, past the recordings, and say how it went."""
        if self.options.mode == "replay":
            return f"{self.name} is only replayed, from {self._recordings.location}."
        # Like a judge's request, so that it fails as that would: with a schema, and room to think.
        asked = (("user", 'Say OK. Reply in JSON, as {"said": "OK"}.'),)
        greeting = ChatRequest(
            "greeting", asked, None, self.options.max_tokens, _schema_of(_Greeting)
        )
        if (reply := self._calling.call(greeting)).finish == "length":
            self._read(reply, read_prose)
        refused = " and ".join(sorted(self.provider.refused))
        adapted = f" It refuses {refused}, so the requests were adapted." if refused else ""
        return f"{self.name} answers.{adapted}"

    def identity(self, task: str | None = None) -> dict[str, Any]:
        return self._settings | ({"prompt": self._prompts[task].version} if task else {})

    def request(self, task: str, text: str, schema: dict[str, Any] | None = None) -> ChatRequest:
        """The task's prompt is the system message. Users' text goes only in the user's message."""
        instructions = self._prompts[task].instructions
        return ChatRequest(task, (("user", text),), instructions, self.options.max_tokens, schema)

    def request_form(self, task: str, form: type[Form], material: Mapping[str, Any]) -> ChatRequest:
        """A request that shows `material` as JSON, and asks for the form to be filled in."""
        text = json.dumps(material, ensure_ascii=False, indent=1)
        return self.request(task, text, _schema_of(form))

    def key(self, request: ChatRequest) -> str:
        """Line endings do not count, so a checkout on Windows finds the same recordings."""
        messages = tuple((role, text.replace("\r\n", "\n")) for role, text in request.messages)
        return digest([self._settings, replace(request, messages=messages)])[:32]

    def would_call(self, request: ChatRequest) -> bool:
        return self.options.mode != "replay" and self._recorded(self.key(request)) is None

    def adopt(self, request: ChatRequest, reply: Completion) -> None:
        """Record what this model is known to have said, if these recordings lack it."""
        if self.options.mode == "reuse" and self.would_call(request):
            self._recordings.put(self.key(request), self._settings, request, reply)

    def ask(self, request: ChatRequest, read: Reader[ValueT]) -> ValueT:
        """From any thread. Equal requests share one reply, or one CallFailed."""
        key = self.key(request)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._settled:
                try:
                    self._settled[key] = self._obtain(key, request, read)
                except CallFailed as failure:
                    self._settled[key] = failure
        settled = self._settled[key]
        if isinstance(settled, CallFailed):
            raise settled
        return self._read(settled, read)

    def ask_all(
        self, asked: Sequence[tuple[ChatRequest, Reader[ValueT]]], doing: str
    ) -> list[ValueT | CallFailed]:
        """A value or a failure for each request, in order."""
        if not asked:
            return []
        with self._progress.task(f"{doing} with {self.name}", len(asked)) as advance:

            def settle(pair: tuple[ChatRequest, Reader[ValueT]]) -> ValueT | CallFailed:
                try:
                    return self.ask(*pair)
                except CallFailed as failure:
                    return failure
                finally:
                    advance(1)

            try:
                return map_in_threads(settle, asked, self.options.concurrency)
            except BaseException:
                self._calling.stop()
                raise
            finally:
                self._recordings.flush()

    def close(self) -> None:
        self._calling.close()
        self._recordings.flush()

    def _recorded(self, key: str) -> Completion | None:
        afresh = self.options.mode == "record" and key not in self._recordings.fresh
        return None if afresh else self._recordings.get(key)

    def _obtain(self, key: str, request: ChatRequest, read: Reader[ValueT]) -> Completion:
        if recorded := self._recorded(key):
            self.usage.add(replayed=1)
            return recorded
        if self.options.mode == "replay":
            raise CallFailed(
                f"{self._recordings.location} has no recording of this {request.task} request "
                f"to {self.name}, and strict replay makes no call.",
                "Record it: run once with --llm-mode reuse.",
                "fatal",
            )
        reply = self._calling.call(request)
        reply = replace(reply, text=redact(reply.text.encode(errors="replace").decode()))
        self._read(reply, read)
        self._recordings.put(key, self._settings, request, reply)
        self._recordings.fresh.add(key)
        return reply

    def _read(self, reply: Completion, read: Reader[ValueT]) -> ValueT:
        if reply.finish == "refused":
            raise CallFailed(f"{self.name} refused: {withhold(reply.text)}.", raw=reply.text)
        try:
            return read(reply)
        except ValueError as error:
            cause = f"The reply of {self.name} cannot be read ({error}): {withhold(reply.text)}."
            remedy = "It was cut off: raise 'max_tokens'." if reply.finish == "length" else ""
            raise CallFailed(cause, remedy, raw=reply.text) from None


def answering_request(
    model: LanguageModel, task: str, question: str, history: Sequence[Turn], texts: Sequence[str]
) -> ChatRequest:
    """The request to answer a question from documents."""
    documents = (f"<document>\n{text}\n</document>" for text in texts)
    earlier = (
        f"Earlier question: {turn.question}\nEarlier answer: {turn.answer}" for turn in history
    )
    return model.request(task, "\n\n".join([*documents, *earlier, f"Question: {question}"]))


class ModelPool:
    """The models of one command, which share their recordings and one budget."""

    def __init__(
        self, folder: Path, store: Callable[[], Store], progress: Progress = SILENT
    ) -> None:
        """Paths in a model's options are relative to `folder`."""
        self._folder = folder
        self._store = store
        self._progress = progress
        self._budget = Budget()
        self._recordings: dict[Path | None, Recordings] = {}
        self._models: list[LanguageModel] = []

    def open(self, provider: Provider[Any], where: str) -> LanguageModel:
        # The providers' clients read variables that no option names.
        protect_inherited()
        for variable in (provider.address_variable, provider.variables.get("base_url", "")):
            protect_variable(variable, os.environ.get(variable, ""))
        options = provider.options
        prompts = load_prompts(options.prompts, self._folder, where)
        named = options.recordings
        path = (self._folder / Path(named).expanduser()).resolve() if named else None
        if path not in self._recordings:
            kept = FolderRecordings(path) if path else StoreRecordings(self._store())
            self._recordings[path] = kept
        model = LanguageModel(
            provider, prompts, self._recordings[path], self._budget, self._progress
        )
        self._models.append(model)
        return model

    def close(self) -> None:
        for model in self._models:
            model.close()
        if self._models:
            keep_withheld(lambda key, content: self._store().put(key, content))
