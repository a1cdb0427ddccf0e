"""What every provider offers, the options that they share, and which one a configuration names."""

import importlib.util
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, field_validator

from rag_eval_pipeline.credentials.written import concealed, fill_variables, refuse_written_secrets
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.libraries import PluginTable, import_extra
from rag_eval_pipeline.llm.chat import ChatRequest, Completion, Rejected
from rag_eval_pipeline.options import Options, over, parse_options

Mode = Literal["reuse", "record", "replay"]

PROVIDERS = PluginTable(
    "provider",
    "rag_eval_pipeline.providers",
    {
        "ollama": "rag_eval_pipeline.llm.providers.ollama:Ollama",
        "anthropic": "rag_eval_pipeline.llm.providers.anthropic:Anthropic",
        "azure": "rag_eval_pipeline.llm.providers.openai:Azure",
        "bedrock": "rag_eval_pipeline.llm.providers.bedrock:Bedrock",
        "openai": "rag_eval_pipeline.llm.providers.openai:OpenAiCompatible",
        "openai-compatible": "rag_eval_pipeline.llm.providers.openai:OpenAiCompatible",
        "scripted": "rag_eval_pipeline.llm.scripted:ScriptedChat",
    },
)


def check_address(url: str) -> str:
    """A server's address, with or without its scheme. Raises ValueError."""
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be an http:// or https:// address")
    if parts.username or parts.query:
        raise ValueError("must hold no password or query; name a variable under 'api_key_env'")
    return url


Address = Annotated[str, AfterValidator(check_address)]
# A key that is pasted here by mistake is refused, and not repeated in a message.
Variable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]


class CallingOptions(Options):
    """These mean the same for every provider, and so outlast a change of provider."""

    max_tokens: int = Field(1024, ge=1)
    """The longest reply. A model's thinking counts towards it."""
    timeout: float = Field(120, gt=0)
    """Seconds to wait for one try."""
    retries: int = Field(3, ge=0, le=20)
    """Further tries after a transient failure."""
    backoff: float = Field(0.5, ge=0)
    """Seconds before the first retry. The wait doubles."""
    concurrency: int = Field(4, ge=1, le=256)
    """Calls in flight at once."""
    max_calls: int | None = Field(None, ge=0)
    """The most calls that one command may make, retries included."""
    mode: Mode = "reuse"
    """reuse: call only for what is not recorded. record: call afresh. replay: never call."""
    recordings: str | None = None
    """A folder for the recordings, which can be committed. By default they are in the store."""
    prompts: dict[str, str] = {}
    """A prompt's name, to a text file that replaces its instructions."""


class ModelOptions(CallingOptions):
    model: str = Field(min_length=1)
    revision: str | None = None
    """Your label for the weights behind the name. Changing it sets the recordings aside."""


OptionsT = TypeVar("OptionsT", bound=ModelOptions)


class Provider(ABC, Generic[OptionsT]):
    """Makes single tries. Constructing one imports no client and contacts nothing."""

    name: ClassVar[str]
    options_type: ClassVar[type[ModelOptions]]
    # An option, to the environment variable that overrides it.
    variables: ClassVar[dict[str, str]] = {}
    # The options, besides those that `settings` names, that change a reply.
    shaping: ClassVar[set[str]] = set()
    # The client's module, where an extra of the same name brings it.
    extra: ClassVar[str | None] = None
    # The variable that says where the server is, if the options do not.
    address_variable: ClassVar[str] = ""
    # The parameters that the model has refused, and that are no longer sent.
    refused: frozenset[str] = frozenset()

    def __init__(self, options: OptionsT) -> None:
        self.options = options

    @classmethod
    def usual_credentials(cls, block: Mapping[str, Any]) -> list[str]:
        """The variables that a configuration's block needs if it has no `api_key_env`."""
        return []

    def settings(self) -> dict[str, Any]:
        """All that shapes a reply apart from the request. Where the model is served does not."""
        shaping = {"model", "revision", "reasoning_effort", "extra_body", *self.shaping}
        given = self.options.model_dump(mode="json", include=shaping, exclude_none=True)
        return {"provider": self.name, **concealed(given)}

    def check(self) -> None:
        """Raise for a missing extra or credential."""
        if self.extra and importlib.util.find_spec(self.extra) is None:
            import_extra(self.extra, self.extra)
        fill_variables(self.options.model_dump(include={"headers", "extra_body"}))

    def open(self) -> None:
        """Make the client. It is called once, before the first `complete`."""

    @abstractmethod
    def complete(self, request: ChatRequest) -> Completion:
        """One try, from any thread. Raises CallFailed."""

    def close(self) -> None:
        """Undo `open`."""

    def not_refused(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters that have a value, and that the model has not refused."""
        left = (name for name in parameters if name not in self.refused)
        return {name: parameters[name] for name in left if parameters[name] is not None}

    @contextmanager
    def adapting(self, optional: Iterable[str]) -> Iterator[None]:
        """Around a try that sends these parameters from `not_refused`: learn which are refused."""
        try:
            yield
        except Rejected as rejection:
            if named := set(filter(rejection.refuses, optional)):
                self.refused |= named
                rejection.adapted = True
            raise


# A recording is filed under the first three. Ollama's guard against a cut prompt needs the rest.
_OURS = ("model", "messages", "system", "stream", "truncate", "shift", "num_ctx")


class ServedOptions(ModelOptions):
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = (
        None
    )
    """How long a reasoning model thinks. Each model takes only some of these."""
    extra_body: dict[str, JsonValue] | None = None
    """Further fields of each request, in the provider's own terms. `${NAME}` is a variable."""

    @field_validator("extra_body")
    @classmethod
    def _can_be_sent(cls, body: dict[str, JsonValue] | None) -> dict[str, JsonValue] | None:
        refuse_written_secrets(body)
        inner = (body or {}).get("options")
        for name in (*(body or ()), *(inner if isinstance(inner, dict) else ())):
            if name in _OURS:
                raise ValueError(f"cannot replace '{name}'")
        return body or None

    def with_extra(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """The body with `extra_body` laid over it. Raises ConfigError for a missing variable."""
        return over(body, fill_variables(self.extra_body or {}))


Block = Mapping[str, Any]
# One server's credentials are not for another.
_OF_ONE_SERVER = ("api_key_env", "headers", "api_version")


def overlaid(block: Block, top: Block, where: str, variables: bool = True) -> dict[str, Any]:
    """The options of `top` laid over those of `block`.

    Between the two come the provider's environment variables, if `variables` is set or if `top`
    brings the provider. Another provider's model, address and key are left behind.
    """
    before, after = (_kind(layer.get("provider"), where) for layer in (block, top))
    changed = after is not None and before is not after
    if changed and before:
        block = {key: block[key] for key in block if key in CallingOptions.model_fields}
    if top.get("base_url", block.get("base_url")) != block.get("base_url"):
        block = {key: block[key] for key in block if key not in _OF_ONE_SERVER}
    names = kind.variables if (kind := after or before) and (variables or changed) else {}
    found = {key: os.environ.get(name, "").strip() for key, name in names.items()}
    return {**block, **{key: value for key, value in found.items() if value}, **top}


def make_provider(block: Block, where: str) -> Provider[Any] | None:
    """None where no provider is named."""
    given = dict(block)
    if kind := _kind(given.pop("provider", None), where):
        return kind(parse_options(kind.options_type, given, where))
    if "model" in given or "base_url" in given:
        raise ConfigError(
            f"{where}: a model is named, but not its provider.",
            "Add 'provider', or pass --provider: ollama, anthropic, azure, bedrock or openai.",
        )
    parse_options(CallingOptions, given, where)
    return None


def _kind(name: object, where: str) -> type[Provider[Any]] | None:
    return None if name is None else PROVIDERS.load(str(name), where)[1]
