"""What went wrong with one try, and whether another could go better."""

from typing import Literal

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import TargetError, printable
from rag_eval_pipeline.retries import seconds_to_wait
from rag_eval_pipeline.targets.calls.options import CallOptions

# transient: worth another try, and it may have taken effect. timeout: the same, after a long wait.
# unreachable: nothing was sent. permanent: this call will never work. fatal: no call will.
FaultKind = Literal["transient", "timeout", "unreachable", "permanent", "fatal"]

_KIND_OF_STATUS: dict[int, FaultKind] = {
    401: "fatal",
    407: "fatal",
    **dict.fromkeys((408, 423, 425, 429), "transient"),
    **dict.fromkeys((501, 505, 507), "permanent"),
}
_REMEDY_OF_STATUS = {
    401: "Check the credentials that the target's options name.",
    403: "Check that the credentials allow this.",
    404: "Check the URL.",
    405: "Check the URL and the method.",
    422: "Check the names in the request's body.",
    429: "Lower 'concurrency', or set 'rate_limit'.",
}


class Fault(TargetError):
    """A failed try. Its message holds no secret, and is fit to be a case's error."""

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        kind: FaultKind = "permanent",
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(printable(redact(cause)), remedy)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after

    @property
    def retryable(self) -> bool:
        return self.kind in ("transient", "timeout", "unreachable")

    def reworded(self, cause: str) -> "Fault":
        return Fault(
            cause, self.remedy, kind=self.kind, status=self.status, retry_after=self.retry_after
        )


def kind_of_status(status: int) -> FaultKind:
    return _KIND_OF_STATUS.get(status, "transient" if status >= 500 else "permanent")


def status_fault(status: int, call: str, body: str, retry_after: str | None = None) -> Fault:
    """The fault that an HTTP status stands for. `call` reads like "POST http://host/query"."""
    return Fault(
        f"HTTP {status} from {call}: {excerpt(body)}",
        _REMEDY_OF_STATUS.get(status, ""),
        kind=kind_of_status(status),
        status=status,
        retry_after=seconds_to_wait(retry_after),
    )


def connect_fault(call: str, reason: BaseException | str) -> Fault:
    if "CERTIFICATE_VERIFY_FAILED" in str(reason):
        remedy = "Point SSL_CERT_FILE at the certificate of the authority that signed it."
        return Fault(f"{call} has an untrusted certificate: {_said(reason)}.", remedy, kind="fatal")
    said = "connection refused" if isinstance(reason, ConnectionRefusedError) else _said(reason)
    remedy = "Check the URL, and that the system is running."
    return Fault(f"Cannot connect for {call}: {said}.", remedy, kind="unreachable")


def broken_fault(call: str, reason: BaseException | str) -> Fault:
    return Fault(f"The connection broke during {call}: {excerpt(_said(reason))}.", kind="transient")


def redirect_fault(status: int, call: str, location: str) -> Fault:
    return Fault(
        f"HTTP {status} from {call} redirects to {excerpt(location.partition('?')[0])}, which "
        "was not followed.",
        "If that address is the right one, write it as the URL.",
        status=status,
    )


def timeout_fault(call: str, options: CallOptions) -> Fault:
    cause = f"{call} timed out after {options.timeout:g} s."
    return Fault(cause, "Raise 'timeout' if the system is just slow.", kind="timeout")


def size_fault(call: str, options: CallOptions) -> Fault:
    cause = f"The reply to {call} is larger than the limit of {options.max_reply_mb:g} MB."
    return Fault(cause, "Raise 'max_reply_mb' if that is expected.")


def excerpt(text: str, length: int = 200) -> str:
    """Stands in a message for what the system said. Only a terminal and the store get the text."""
    return withhold(text, length)


def _said(reason: BaseException | str) -> str:
    return str(reason).rstrip(".") or type(reason).__name__
