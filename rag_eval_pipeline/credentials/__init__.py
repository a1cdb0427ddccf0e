"""Keeps secrets out of all that is stored or shown.

- A value from the environment is a secret, and `redact` strikes it out (`striking.py`).
- An option that is written out is refused or stored as a digest (`written.py`).
- A message never holds what a server said, only a pointer to the store (`withheld.py`).
"""

from rag_eval_pipeline.credentials.striking import (
    REDACTED,
    STRUCK,
    protect,
    read_secret,
    redact,
    redact_record,
    redact_reply,
    without_credentials,
)

__all__ = [
    "REDACTED",
    "STRUCK",
    "protect",
    "read_secret",
    "redact",
    "redact_record",
    "redact_reply",
    "without_credentials",
]
