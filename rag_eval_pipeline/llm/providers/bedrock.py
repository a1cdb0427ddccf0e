"""Amazon Bedrock's Converse API, with the usual AWS credentials."""

import json
import os
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from rag_eval_pipeline.credentials import protect_variable
from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.libraries import require
from rag_eval_pipeline.llm import chat
from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Completion, Finish
from rag_eval_pipeline.llm.provider import Address, Provider, ServedOptions

_API_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", _API_KEY)
# Any other reason, such as "guardrail_intervened" or "content_filtered", leaves no usable reply.
_FINISHES: dict[str, Finish] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


class BedrockOptions(ServedOptions):
    region: str | None = None
    """By default, that of the usual AWS settings."""
    base_url: Address | None = None
    """An endpoint other than the region's."""
    temperature: float | None = Field(None, ge=0)
    """Left out by default, because newer Claude models reject it."""
    structured_output: bool = True
    """Turn it off for a model that has none. Replies are checked against the schema either way."""


class Bedrock(Provider[BedrockOptions]):
    name = "bedrock"
    options_type = BedrockOptions
    shaping = {"temperature", "structured_output"}

    @classmethod
    def usual_credentials(cls, block: Mapping[str, Any]) -> list[str]:
        return ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]

    def check(self) -> None:
        require("aws", "Bedrock")
        super().check()

    def open(self) -> None:
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError

        for variable in _SECRETS:
            protect_variable(variable, os.environ.get(variable, ""))
        options = self.options
        config = Config(
            connect_timeout=options.timeout,
            read_timeout=options.timeout,
            retries={"total_max_attempts": 1},
            max_pool_connections=options.concurrency,
            # CI sets a missing secret to "", which boto3 would send in place of the AWS keys.
            signature_version=None if os.environ.get(_API_KEY, "").strip() else "v4",
        )
        try:
            region = options.region or os.environ.get("AWS_REGION") or None
            session = boto3.Session(region_name=region)
            self._client: Any = session.client(
                "bedrock-runtime", endpoint_url=options.base_url, config=config
            )
        except (BotoCoreError, ValueError) as error:
            raise ConfigError(
                f"Bedrock cannot be used: {error}", "Check 'region' and the AWS settings."
            ) from None

    def close(self) -> None:
        self._client.close()

    def complete(self, request: ChatRequest) -> Completion:
        options = self.options
        given: dict[str, Any] = {
            "messages": [{"role": role, "content": [{"text": t}]} for role, t in request.messages],
            "inferenceConfig": {"maxTokens": request.max_tokens},
        }
        if request.system:
            given["system"] = [{"text": request.system}]
        wanted: dict[str, Any] = {"temperature": options.temperature}
        if request.schema and options.structured_output:
            schema = {"jsonSchema": {"name": request.task, "schema": json.dumps(request.schema)}}
            wanted["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": schema}}
        optional = self.not_refused(wanted)
        for name, value in optional.items():
            (given["inferenceConfig"] if name == "temperature" else given)[name] = value
        if effort := options.reasoning_effort:
            given["outputConfig"] = given.get("outputConfig", {}) | {"effort": effort}
        if more := options.with_extra({}):
            given["additionalModelRequestFields"] = more
        with self.adapting(optional):
            reply = self._converse(given)
        usage = reply.get("usage", {})
        return Completion(
            "".join(block.get("text", "") for block in reply["output"]["message"]["content"]),
            _FINISHES.get(reply["stopReason"], "refused"),
            usage.get("inputTokens", 0),
            usage.get("outputTokens", 0),
        )

    def _converse(self, given: dict[str, Any]) -> Any:
        from botocore import exceptions

        try:
            return self._client.converse(modelId=self.options.model, **given)
        except exceptions.ClientError as error:
            sent = error.response["ResponseMetadata"]
            wait = chat.asked_wait(sent["HTTPHeaders"])
            raise chat.status_failure("Bedrock", sent["HTTPStatusCode"], str(error), wait) from None
        except (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError):
            raise chat.timeout_failure("Bedrock", self.options.timeout) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise chat.connection_failure("Bedrock", error) from None
        except exceptions.ParamValidationError as error:
            cause = f"This boto3 cannot send the request: {withhold(str(error))}."
            raise CallFailed(cause, "Install a newer boto3.", "fatal") from None
        except exceptions.BotoCoreError as error:
            remedy = "Check the AWS credentials, or set AWS_BEARER_TOKEN_BEDROCK."
            cause = f"Bedrock cannot be called: {withhold(str(error))}."
            raise CallFailed(cause, remedy, "fatal") from None
