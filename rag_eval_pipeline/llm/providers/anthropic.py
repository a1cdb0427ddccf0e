"""Anthropic's Messages API. It takes no temperature, so only recordings make it repeatable."""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from rag_eval_pipeline.credentials import read_secret
from rag_eval_pipeline.credentials.written import Headers, fill_headers
from rag_eval_pipeline.llm.chat import ChatRequest, Completion, Finish, explained, raise_inner_error
from rag_eval_pipeline.llm.provider import Address, Provider, ServedOptions, Variable

_KEY_VARIABLES = ("RAG_EVAL_ANTHROPIC_API_KEY", "ANTHROPIC_API_KEY")
# Any other reason, such as "refusal" or "schema_enforcement_failed", leaves no usable reply.
_FINISHES: dict[str | None, Finish] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


class AnthropicOptions(ServedOptions):
    model: str = Field("claude-sonnet-4-6", min_length=1)
    base_url: Address | None = None
    """By default ANTHROPIC_BASE_URL, and then Anthropic's own."""
    api_key_env: Variable | None = None
    """By default RAG_EVAL_ANTHROPIC_API_KEY, and then ANTHROPIC_API_KEY."""
    headers: Headers = {}
    """Sent with every request. `${NAME}` in a value stands for a secret in the environment."""


class Anthropic(Provider[AnthropicOptions]):
    name = "anthropic"
    options_type = AnthropicOptions
    variables = {"model": "RAG_EVAL_ANTHROPIC_MODEL"}
    extra = "anthropic"
    address_variable = "ANTHROPIC_BASE_URL"

    @classmethod
    def usual_credentials(cls, block: Mapping[str, Any]) -> list[str]:
        return ["ANTHROPIC_API_KEY"]

    def check(self) -> None:
        super().check()
        self._key()
        fill_headers(self.options.headers)

    def open(self) -> None:
        import anthropic

        options = self.options
        self._client = anthropic.Anthropic(
            api_key=self._key(),
            base_url=options.base_url,
            default_headers=fill_headers(options.headers),
            timeout=options.timeout,
            max_retries=0,
        )

    def close(self) -> None:
        self._client.close()

    def complete(self, request: ChatRequest) -> Completion:
        import anthropic

        options = self.options
        given: dict[str, Any] = {"messages": request.turns(), "max_tokens": request.max_tokens}
        if request.system:
            given["system"] = request.system
        schema = request.schema and {"format": {"type": "json_schema", "schema": request.schema}}
        optional = self.not_refused({"output_config": schema})
        output = optional.get("output_config", {})
        if options.reasoning_effort:
            output = output | {"effort": options.reasoning_effort}
        more = options.with_extra({"output_config": output} if output else {})
        with self.adapting(optional):
            with explained(anthropic, "Anthropic", options.timeout):
                reply = self._client.messages.create(model=options.model, extra_body=more, **given)
            raise_inner_error("Anthropic", reply)
        text = "".join(block.text for block in reply.content if block.type == "text")
        finish = _FINISHES.get(reply.stop_reason, "refused")
        return Completion(text, finish, reply.usage.input_tokens, reply.usage.output_tokens)

    def _key(self) -> str:
        usual = next((name for name in _KEY_VARIABLES if os.environ.get(name)), _KEY_VARIABLES[0])
        return read_secret(self.options.api_key_env or usual, "an Anthropic API key")
