"""How hard, and how patiently, a live system is called. None of this shapes a reply."""

from pydantic import Field

from rag_eval_pipeline.options import Options


class CallOptions(Options):
    concurrency: int = Field(default=4, ge=1, le=1024)
    """Calls in flight at once."""
    timeout: float = Field(default=60, gt=0)
    """Seconds for one try, from connecting to the last byte."""
    retries: int = Field(default=7, ge=0, le=100)
    """Further tries after a transient fault."""
    backoff: float = Field(default=0.1, ge=0)
    """Seconds before the first retry. The wait doubles, up to 40 times this."""
    max_retry_after: float = Field(default=120, ge=0)
    """The longest Retry-After, in seconds, that is waited for."""
    rate_limit: float | None = Field(default=None, gt=0)
    """Most tries a second, retries included."""
    max_reply_mb: float = Field(default=10, gt=0)
    """A larger reply, in millions of bytes after decompression, is an error."""
    give_up_after: int = Field(default=8, ge=1)
    """When this many cases in a row have failed, the rest are not asked."""

    @property
    def max_reply_bytes(self) -> int:
        return int(self.max_reply_mb * 1_000_000)
