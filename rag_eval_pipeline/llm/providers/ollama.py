"""An Ollama server."""

import os
import threading
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec
from pydantic import Field

from rag_eval_pipeline.credentials import protect, read_secret
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.llm import chat
from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Completion
from rag_eval_pipeline.llm.provider import Address, Provider, ServedOptions, Variable

if TYPE_CHECKING:
    import httpx2

# Ollama loads the model again whenever the window changes, so there are few, and they only grow.
_WINDOWS = (4096, 8192, 16384, 32768, 65536, 131072)
# Prose has about four bytes to a token. Windows are chosen for text twice as dense.
_BYTES_A_TOKEN = 4
_TEMPLATE_TOKENS = 64
_GREETING_S = 3
_PORT = 11434
_TOO_LONG = (
    "Nothing was cut. Use shorter documents or fewer, raise 'context_tokens', or choose a model "
    "with a longer context."
)
# By server and model, since suites and judges each have a provider of their own.
_widest: dict[tuple[str, str], int] = {}
_widening = threading.Lock()


class _Message(msgspec.Struct):
    content: str | None = None


class _ChatReply(msgspec.Struct):
    message: _Message
    done: bool | None = None
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None


class _Error(msgspec.Struct):
    error: str


class OllamaOptions(ServedOptions):
    model: str = Field("llama3.2", min_length=1)
    base_url: Address | None = None
    """By default OLLAMA_HOST, and then port 11434 of this machine."""
    api_key_env: Variable | None = None
    """The variable that holds a bearer token, for a server behind a proxy."""
    temperature: float = Field(0, ge=0)
    seed: int = 0
    think: bool | None = None
    """Whether a thinking model thinks first."""
    context_tokens: int | None = Field(None, ge=256)
    """The context window. By default it grows to fit the longest prompt."""


class Ollama(Provider[OllamaOptions]):
    name = "ollama"
    options_type = OllamaOptions
    variables = {"base_url": "RAG_EVAL_OLLAMA_BASE_URL", "model": "RAG_EVAL_OLLAMA_MODEL"}
    shaping = {"temperature", "seed", "think", "context_tokens"}
    address_variable = "OLLAMA_HOST"

    @property
    def address(self) -> str:
        given = self.options.base_url or os.environ.get(self.address_variable, "").strip()
        return given or f"http://127.0.0.1:{_PORT}"

    @property
    def who(self) -> str:
        return f"Ollama at {self.address.rpartition('@')[2]}"

    def check(self) -> None:
        super().check()
        self._headers()

    def is_running(self) -> bool:
        import httpx2

        with self._connect(_GREETING_S) as client:
            try:
                # Whatever it answers, the first real call says what is wrong with it.
                client.get("api/tags")
            except httpx2.RequestError:
                return False
        return True

    def open(self) -> None:
        self._client = self._connect(self.options.timeout)

    def close(self) -> None:
        self._client.close()

    def complete(self, request: ChatRequest) -> Completion:
        options, window = self.options, self._window(request)
        body = {
            "model": options.model,
            "messages": request.turns(with_system=True),
            "stream": False,
            "format": request.schema,
            "think": _thinking(options),
            # Left to itself, Ollama drops the start of a long prompt and answers 200.
            "truncate": False,
            "shift": False,
            "options": {
                "temperature": options.temperature,
                "seed": options.seed,
                "num_predict": request.max_tokens,
                "num_ctx": window,
            },
        }
        given = {key: value for key, value in body.items() if value is not None}
        reply = self._post(options.with_extra(given))
        if (reply.prompt_eval_count or 0) >= window:
            raise CallFailed(f"The prompt filled the window of {window:,} tokens.", _TOO_LONG)
        if reply.done is False:
            raise CallFailed(f"{self.who} broke off its reply.", kind="transient")
        return Completion(
            reply.message.content or "",
            "length" if reply.done_reason == "length" else "complete",
            reply.prompt_eval_count or 0,
            reply.eval_count or 0,
        )

    def _post(self, body: dict[str, Any]) -> _ChatReply:
        import httpx2

        try:
            response = self._client.post("api/chat", json=body)
        except httpx2.TimeoutException:
            raise chat.timeout_failure(self.who, self.options.timeout) from None
        except httpx2.RequestError:
            remedy = "Start it with `ollama serve`, or correct the address."
            raise CallFailed(f"{self.who} cannot be reached.", remedy, "transient") from None
        if not response.is_success:
            raise self._failure(response)
        return msgspec.convert(response.json(), _ChatReply)

    def _failure(self, response: "httpx2.Response") -> CallFailed:
        try:
            said = msgspec.json.decode(response.content, type=_Error).error
        except ValueError:
            said = response.text
        wait = chat.asked_wait(response.headers)
        failure = chat.status_failure(self.who, response.status_code, said, wait)
        if response.status_code == 404:
            remedy = f"Run `ollama pull {self.options.model}`, or name another with --model."
            return CallFailed(failure.cause, remedy, "fatal")
        if "context" in said and "exceed" in said:
            return CallFailed(failure.cause, _TOO_LONG)
        return failure

    def _window(self, request: ChatRequest) -> int:
        size = sum(len(turn["content"].encode()) for turn in request.turns(with_system=True))
        likely, rest = size // _BYTES_A_TOKEN, request.max_tokens + _TEMPLATE_TOKENS
        roomy = next((width for width in _WINDOWS if width >= 2 * likely + rest), _WINDOWS[-1])
        window = self.options.context_tokens or roomy
        # An older server ignores `truncate`, so what plainly cannot fit is never sent.
        if likely + rest > window:
            raise CallFailed(
                f"A prompt of about {likely:,} tokens and a reply of {request.max_tokens:,} do "
                f"not fit the window of {window:,}.",
                _TOO_LONG,
            )
        if self.options.context_tokens:
            return window
        loaded = self.address, self.options.model
        with _widening:
            _widest[loaded] = max(window, _widest.get(loaded, 0))
            return _widest[loaded]

    def _connect(self, timeout: float) -> "httpx2.Client":
        import httpx2

        try:
            url, headers = server_url(self.address), self._headers()
            return httpx2.Client(
                base_url=url, headers=headers, timeout=timeout, follow_redirects=True
            )
        except (ValueError, httpx2.InvalidURL) as error:
            raise ConfigError(
                f"Ollama's address cannot be read: {error}.", "Check OLLAMA_HOST."
            ) from None

    def _headers(self) -> dict[str, str]:
        # Ollama's own programs read this variable.
        protect(token := os.environ.get("OLLAMA_API_KEY", ""))
        if variable := self.options.api_key_env:
            token = read_secret(variable, "a token for Ollama")
        return {"Authorization": f"Bearer {token}"} if token else {}


def _thinking(options: OllamaOptions) -> bool | str | None:
    effort = options.reasoning_effort
    return False if effort == "none" else effort or options.think


def server_url(address: str) -> str:
    """As Ollama reads OLLAMA_HOST: its own port is the default only where there is no scheme."""
    has_scheme = "://" in address
    parts = urlsplit(address if has_scheme else f"http://{address}")
    host, port = parts.hostname or "127.0.0.1", parts.port or (None if has_scheme else _PORT)
    place = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    return f"{parts.scheme}://{place}{parts.path.rstrip('/')}"
