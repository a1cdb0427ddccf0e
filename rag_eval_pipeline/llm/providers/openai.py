"""Any server that speaks OpenAI's Chat Completions API, OpenAI's own and Azure's included."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs, unquote

from pydantic import AfterValidator, Field, model_validator

from rag_eval_pipeline.credentials import read_secret
from rag_eval_pipeline.credentials.written import Headers, fill_headers
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.llm.chat import (
    CallFailed,
    ChatRequest,
    Completion,
    explained,
    raise_inner_error,
)
from rag_eval_pipeline.llm.provider import Provider, ServedOptions, Variable, check_address

# Each server words these itself. Gemini's filter, for one, is "content_filter: RECITATION".
_CUT_OFF = re.compile(r"length|max_tokens", re.IGNORECASE)
_FILTERED = re.compile(
    r"filter|safety|recitation|prohibited|blocklist|sensitive|guardrail|refus", re.IGNORECASE
)
# Some servers fail in the middle of a reply, and still answer 200 with what they had.
_BROKEN_OFF = ("error", "abort")
KEY_HEADERS = ("authorization", "api-key")


def _check_versioned_address(url: str) -> str:
    check_address(re.sub(r"\?api-version=[\w.-]+$", "", url))
    return url


VersionedAddress = Annotated[str, AfterValidator(_check_versioned_address)]


def deployment_in(url: str) -> str | None:
    """The Azure deployment that an address names."""
    found = re.search(r"/deployments/([^/?]+)", url)
    return unquote(found[1]) if found else None


class OpenAiOptions(ServedOptions):
    base_url: VersionedAddress | None = None
    """Usually ends in /v1. By default OPENAI_BASE_URL, and then OpenAI's own."""
    api_key_env: Variable | None = None
    """By default OPENAI_API_KEY, which is never sent to a `base_url` unless it is named here."""
    api_version: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    """Azure's dated API, such as 2024-10-21. By default the `api-version` in `base_url`."""
    headers: Headers = {}
    """Sent with every request. `${NAME}` in a value stands for a secret in the environment."""
    temperature: float | None = Field(0, ge=0)
    """Null leaves it out. So does a model's refusal of it."""
    structured_output: Literal["json_schema", "json_object", "none"] = "json_schema"
    """What the server supports. Replies are checked against the schema in any case."""


class OpenAiCompatible(Provider[OpenAiOptions]):
    name = "openai"
    options_type = OpenAiOptions
    shaping = {"temperature", "structured_output"}
    extra = "openai"
    address_variable = "OPENAI_BASE_URL"

    @classmethod
    def usual_credentials(cls, block: Mapping[str, Any]) -> list[str]:
        return [] if block.get("base_url") else ["OPENAI_API_KEY"]

    def settings(self) -> dict[str, Any]:
        # Azure answers with the deployment in the address, whatever `model` says.
        deployment = self._api_version and deployment_in(self.options.base_url or "")
        differs = deployment and deployment != self.options.model
        return super().settings() | ({"deployment": deployment} if differs else {})

    def check(self) -> None:
        super().check()
        self._key()
        fill_headers(self.options.headers)

    def open(self) -> None:
        import openai

        key, server = self._key(), self._server
        self._headers = dict[str, Any](fill_headers(self.options.headers))
        if self._headers and not key:
            # Beside a real key in `headers`, the client's made-up one would be refused.
            named = set(map(str.lower, self._headers))
            self._headers |= {name: openai.omit for name in KEY_HEADERS if name not in named}
        # The client insists on a key.
        given: dict[str, Any] = {"api_key": key or "none", "timeout": self.options.timeout}
        given |= {"base_url": server, "max_retries": 0}
        self._client: openai.OpenAI
        version = self._api_version
        if version and re.search(r"/openai$|/deployments/", server or ""):
            self._client = openai.AzureOpenAI(api_version=version, **given)
        else:
            query = {"api-version": version} if version else None
            self._client = openai.OpenAI(default_query=query, **given)

    def close(self) -> None:
        self._client.close()

    def complete(self, request: ChatRequest) -> Completion:
        import openai

        who, options = self._server or "OpenAI", self.options
        usual_limit, other_limit = self._limit_names
        optional = self.not_refused(
            {
                usual_limit: request.max_tokens,
                "temperature": options.temperature,
                "response_format": self._response_format(request),
            }
        )
        given: dict[str, Any] = {"messages": request.turns(True), **optional}
        if usual_limit not in optional:
            given[other_limit] = request.max_tokens
        effort = options.reasoning_effort
        given["extra_body"] = options.with_extra({"reasoning_effort": effort} if effort else {})
        with self.adapting(optional):
            with explained(openai, who, options.timeout):
                reply = self._client.chat.completions.create(
                    model=options.model, extra_headers=self._headers, **given
                )
            raise_inner_error(who, reply)
            choice, usage = reply.choices[0], reply.usage
            raise_inner_error(who, choice)
        if choice.finish_reason in _BROKEN_OFF:
            raise CallFailed(f"{who} broke off its reply.", kind="transient")
        reason = str(choice.finish_reason)
        # A filter may send no message at all.
        text = _text(getattr(choice.message, "content", None))
        refusal = getattr(choice.message, "refusal", None)
        if refusal or _FILTERED.search(reason):
            return Completion(refusal or text or reason, "refused", *_tokens(usage))
        return Completion(
            text, "length" if _CUT_OFF.search(reason) else "complete", *_tokens(usage)
        )

    def _response_format(self, request: ChatRequest) -> dict[str, Any] | None:
        kind = self.options.structured_output
        if not request.schema or kind == "none":
            return None
        schema = {"name": request.task, "strict": True, "schema": request.schema}
        return {"type": kind, **({"json_schema": schema} if kind == "json_schema" else {})}

    @property
    def _limit_names(self) -> tuple[str, str]:
        """The one to try first. OpenAI has replaced max_tokens; others ignore its successor."""
        old, new = "max_tokens", "max_completion_tokens"
        return (old, new) if self._server else (new, old)

    @property
    def _address(self) -> str:
        return self.options.base_url or os.environ.get(self.address_variable, "").strip()

    @property
    def _api_version(self) -> str | None:
        in_address = parse_qs(self._address.partition("?")[2]).get("api-version", [None])[0]
        return self.options.api_version or in_address

    @property
    def _server(self) -> str | None:
        """What comes before /chat/completions. Consoles show the address with that ending."""
        url = self._address.partition("?")[0].rstrip("/").removesuffix("/chat/completions")
        if not url:
            return None
        url = url if "://" in url else f"http://{url}"
        return self._with_path(url)

    def _with_path(self, url: str) -> str:
        """With a version, a bare host is an Azure resource."""
        return f"{url}/openai" if self._api_version and url.count("/") == 2 else url

    def _key(self) -> str | None:
        options = self.options
        keyless = options.base_url or (self._server and not os.environ.get("OPENAI_API_KEY"))
        if keyless and not options.api_key_env:
            return None
        return read_secret(options.api_key_env or "OPENAI_API_KEY", "an API key")


def _tokens(usage: Any) -> tuple[int, int]:
    """Those read and those written. Gemini and xAI count thinking only in the total."""
    read, written, total = (
        getattr(usage, f"{part}_tokens", None) or 0 for part in ("prompt", "completion", "total")
    )
    return read, max(written, total - read if read else 0)


def _text(content: str | list[Any] | None) -> str:
    """Mistral's reasoning models send a list of parts, with their thinking among them."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


class AzureOptions(OpenAiOptions):
    base_url: VersionedAddress | None = None
    """The resource's or a deployment's address. By default AZURE_OPENAI_ENDPOINT."""
    api_key_env: Variable | None = None
    """By default AZURE_OPENAI_API_KEY, unless `headers` has the credential."""

    @model_validator(mode="before")
    @classmethod
    def _model_from_address(cls, given: Any) -> Any:
        named = isinstance(given, dict) and deployment_in(str(given.get("base_url")))
        return {"model": named, **given} if named else given


class Azure(OpenAiCompatible):
    """The v1 API, or with an `api_version` the dated one. `model` is the deployment."""

    name = "azure"
    options_type = AzureOptions
    address_variable = "AZURE_OPENAI_ENDPOINT"

    @classmethod
    def usual_credentials(cls, block: Mapping[str, Any]) -> list[str]:
        named = {str(name).lower() for name in block.get("headers") or ()}
        return [] if named & set(KEY_HEADERS) else ["AZURE_OPENAI_API_KEY"]

    def check(self) -> None:
        if not self._address:
            raise ConfigError(
                "Azure OpenAI has no address.",
                "Set 'base_url' or AZURE_OPENAI_ENDPOINT to https://RESOURCE.openai.azure.com.",
            )
        if deployment_in(self._address) and not self._api_version:
            raise ConfigError(
                "The address of an Azure deployment needs an API version.",
                "Set 'api_version', such as 2024-10-21, or give only the resource's address.",
            )
        super().check()

    def _with_path(self, url: str) -> str:
        resource = url.removesuffix("/openai")
        is_dated = self._api_version not in (None, "v1", "preview")
        is_v1 = resource.count("/") == 2 and not is_dated
        return f"{resource}/openai/v1" if is_v1 else super()._with_path(url)

    def _key(self) -> str | None:
        usual = self.usual_credentials({"headers": self.options.headers})
        variable = self.options.api_key_env or next(iter(usual), None)
        return read_secret(variable, "an Azure OpenAI key") if variable else None
