"""A chat model that answers from a script: a test double that needs no server and no key."""

import json
from typing import Any, Self

from pydantic import Field, model_validator

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Completion
from rag_eval_pipeline.llm.provider import ModelOptions, Provider
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.records import digest


class ScriptedReply(Options):
    task: str | None = None
    """A prompt's name, or "sampling". By default, any."""
    when: str = ""
    """Text that the request's messages must hold."""
    reply: str | dict[str, Any] | None = None
    """What to answer. A mapping is sent as JSON."""
    error: str | None = None
    """Fail with this message instead."""

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if (self.reply is None) == (self.error is None):
            raise ValueError("give either 'reply' or 'error'")
        return self


class ScriptedOptions(ModelOptions):
    model: str = "script"
    replies: list[ScriptedReply] = Field(min_length=1)
    """The first rule that fits a request answers it."""


class ScriptedChat(Provider[ScriptedOptions]):
    """`requests` lists what it was asked. It counts words as tokens."""

    name = "scripted"
    options_type = ScriptedOptions

    def __init__(self, options: ScriptedOptions) -> None:
        super().__init__(options)
        self.requests: list[ChatRequest] = []

    def settings(self) -> dict[str, Any]:
        script = [rule.model_dump(mode="json") for rule in self.options.replies]
        return super().settings() | {"script": digest(script)[:8]}

    def complete(self, request: ChatRequest) -> Completion:
        self.requests.append(request)
        said = "\n".join(text for _, text in request.messages)
        for rule in self.options.replies:
            if rule.task in (None, request.task) and rule.when in said:
                if rule.error is not None:
                    raise CallFailed(rule.error)
                text = rule.reply if isinstance(rule.reply, str) else json.dumps(rule.reply)
                return Completion(text, "complete", len(said.split()), len(text.split()))
        raise CallFailed(
            f"The script has no reply to this {request.task} request: {withhold(said)}.",
            "Add a rule under 'replies'.",
        )
