"""What is said to a language model, what comes back, and how a call can fail."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, Literal, Self

import msgspec
from pydantic import BaseModel, ConfigDict, ValidationError

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import ModelError
from rag_eval_pipeline.retries import seconds_to_wait

Finish = Literal["complete", "length", "refused"]
# transient: worth another try. permanent: this request will never work. fatal: none will.
FailureKind = Literal["transient", "permanent", "fatal"]

_BY_STATUS: dict[int, tuple[FailureKind, str]] = {
    400: ("permanent", ""),
    401: ("fatal", "Check the API key."),
    402: ("fatal", "Check the account's billing."),
    403: ("fatal", "Check that the credentials may use this model."),
    404: ("fatal", "Check 'model' and 'base_url'."),
    408: ("transient", ""),
    409: ("transient", ""),
    413: ("permanent", "The prompt is too large: use shorter documents, or fewer."),
    424: ("transient", ""),
    429: ("transient", "Lower 'concurrency', or check the account's limits."),
}
# Too many requests, unavailable and overloaded. These last longer than other faults, and pass.
_BUSY = (429, 503, 529)
# The services share no error codes for these two kinds of complaint, so their words are matched.
_ABOUT_THE_PROMPT = re.compile(
    r"content.(filter|policy|management)|moderation|flagged|guardrail"
    r"|context.(length|window|size)|too long",
    re.IGNORECASE,
)
_NOT_TAKEN = (
    r"unsupported|(not|n't) (be )?(support|permit|allow|accept)|deprecated|unavailable"
    r"|unrecogni[sz]ed|unknown (param|field|arg)|extra.forbidden|only .{1,30} (allow|support|api)"
)
# Bedrock and gateways pass on the complaint of the model behind them, which has its own name for
# the schema of the reply.
_SCHEMA_FIELD = r"response_format|json_schema|structured.outputs?|output_?config(\.(text)?format)?"
_REQUEST_ID = re.compile(r"(?<![\w:.-])(?=[\w:.-]*\d)[\w:.-]{10,}")


class ChatRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a provider is asked to complete."""

    # The prompt's name, or "sampling". It is not sent.
    task: str
    # Pairs of a role, "user" or "assistant", and its text.
    messages: tuple[tuple[str, str], ...]
    system: str | None = None
    max_tokens: int = 1024
    # The JSON schema that the reply must follow.
    schema: dict[str, Any] | None = None

    def turns(self, with_system: bool = False) -> list[dict[str, str]]:
        first = [("system", self.system)] if with_system and self.system else []
        return [{"role": role, "content": text} for role, text in (*first, *self.messages)]


class Completion(msgspec.Struct, frozen=True, omit_defaults=True):
    """A model's reply, and why the model stopped."""

    text: str
    finish: Finish = "complete"
    input_tokens: int = 0
    output_tokens: int = 0


class CallFailed(ModelError):
    """A request that has no usable reply. `raw` is the reply, where one came."""

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        kind: FailureKind = "permanent",
        *,
        retry_after: float = 0,
        raw: str | None = None,
        throttled: bool = False,
    ) -> None:
        super().__init__(redact(cause), remedy)
        self.kind = kind
        self.retry_after = retry_after
        self.raw = raw
        self.throttled = throttled


class Rejected(CallFailed):
    """A 4xx that does not blame the prompt, so it may be about an option that all requests have."""

    def __init__(self, cause: str, remedy: str, body: str) -> None:
        super().__init__(cause, remedy)
        # Without its request id, so that equal complaints compare equal.
        self.complaint = _REQUEST_ID.sub("", body)
        # Whether the provider has changed what it sends, so that another try may work.
        self.adapted = False

    def refuses(self, parameter: str) -> bool:
        """Whether the service says that this model does not take the parameter, or its value."""
        is_schema = re.fullmatch(_SCHEMA_FIELD, parameter, re.IGNORECASE)
        name = rf"\b({_SCHEMA_FIELD if is_schema else re.escape(parameter)})\b(?!\.effort)"
        said = rf"{name}[^.]{{0,60}}({_NOT_TAKEN})|({_NOT_TAKEN})[^.]{{0,60}}{name}"
        return bool(re.search(said, self.complaint, re.IGNORECASE))


def status_failure(who: str, status: int, body: str, retry_after: str | None = None) -> CallFailed:
    """What an HTTP error means for this request and for the rest."""
    kind, remedy = _BY_STATUS.get(status, ("transient" if status >= 500 else "permanent", ""))
    cause = f"{who} answered HTTP {status}: {withhold(body, 300)}."
    if status == 413 or (status in (400, 403, 422) and _ABOUT_THE_PROMPT.search(body)):
        return CallFailed(cause, remedy if status == 413 else "")
    if kind == "permanent":
        return Rejected(cause, remedy, body)
    seconds = seconds_to_wait(retry_after) or 0
    return CallFailed(cause, remedy, kind, retry_after=seconds, throttled=status in _BUSY)


def asked_wait(headers: Mapping[str, str]) -> str | None:
    """Retry-After, from headers with lower-case names. Azure may give only milliseconds."""
    milliseconds = headers.get("retry-after-ms", "")
    return str(int(milliseconds) / 1000) if milliseconds.isdecimal() else headers.get("retry-after")


def connection_failure(who: str, error: Exception) -> CallFailed:
    cause = f"{who} cannot be reached: {withhold(str(error) or type(error).__name__)}."
    return CallFailed(cause, "Check that it is running, and its address.", "transient")


def timeout_failure(who: str, seconds: float) -> CallFailed:
    remedy = "Raise 'timeout', or lower 'concurrency'."
    return CallFailed(f"{who} did not answer within {seconds:g} s.", remedy, "transient")


_THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)
# Where the chat template opens the thinking, the reply holds only the closing tag. One that is
# in quotes, or amid a sentence, is being talked about.
_THINKING_ENDS = re.compile(r"""(?<![`'"])(?<!\w )</think>|</think>(?![`'".,]| \w)""")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def read_prose(reply: Completion) -> Completion:
    """The reply without the model's thinking. A blank one is a failure."""
    text, opened = _THINKING.subn("", reply.text)
    if not opened and (end := _THINKING_ENDS.search(text)) and "<think>" not in text[: end.start()]:
        text = text[end.end() :]
    if text := text.strip():
        return Completion(text, reply.finish)
    raise ValueError("it is empty")


def _closed(schema: dict[str, Any]) -> None:
    schema.pop("description", None)
    schema["additionalProperties"] = False


class Form(BaseModel):
    """A structured reply. Its schema keeps to what every provider's structured output takes.

    The schema holds the class's name, so renaming a form sets its recordings aside.
    """

    model_config = ConfigDict(strict=True, str_strip_whitespace=True, json_schema_extra=_closed)

    @classmethod
    def read(cls, reply: Completion) -> Self:
        """All after the thinking must be the object: one amid prose may be quoted from the data."""
        # The thinking and the object may both quote a tag from the data, so each end is tried.
        for start in (0, *(tag.end() for tag in re.finditer("</think>", reply.text))):
            with suppress(ValueError):
                return cls._parse(reply.text[start:].strip())
        return cls._parse(read_prose(reply).text)

    @classmethod
    def _parse(cls, text: str) -> Self:
        try:
            return cls.model_validate_json(found[1] if (found := _FENCED.fullmatch(text)) else text)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            said = f"{place}: {problem['msg']}" if place else "it is not a JSON object"
            raise ValueError(said) from None


@contextmanager
def explained(sdk: ModuleType, who: str, timeout: float) -> Iterator[None]:
    """Turns the errors of the Anthropic or OpenAI client, which are alike, into CallFailed."""
    try:
        yield
    except sdk.APIStatusError as error:
        headers = error.response.headers
        failure = status_failure(who, error.status_code, error.response.text, asked_wait(headers))
        # Waiting does not cure a monthly cap, although its status is 429.
        spent = (
            headers.get("x-should-retry") == "false" or "insufficient_quota" in error.response.text
        )
        if spent and failure.kind == "transient":
            failure.kind = "fatal" if error.status_code == 429 else "permanent"
        raise failure from None
    except sdk.APITimeoutError:
        raise timeout_failure(who, timeout) from None
    except sdk.APIConnectionError as error:
        raise connection_failure(who, error.__cause__ or error) from None


def raise_inner_error(who: str, reply: object) -> None:
    """A router such as OpenRouter answers 200 at once, and puts a later failure in the body."""
    if error := getattr(reply, "error", None):
        code = str(error.get("code")) if isinstance(error, dict) else ""
        # Without a status of its own, it counts as a gateway's failure.
        status = int(code) if code.isdecimal() and 400 <= int(code) < 600 else 502
        raise status_failure(who, status, json.dumps(error, ensure_ascii=False))
