"""When two names are one name, and when a kind says nothing."""

import re
import unicodedata
from functools import lru_cache

_QUOTES = re.compile("[\"'`\u2018-\u201f\u00ab\u00bb\u2039\u203a\u300c-\u300f]")
# What extractors write for a kind they do not know, or copy from their prompt.
_NO_KIND = re.compile(
    r"|unknown|unk|none|null|nan|n a|other|undefined|unspecified|base|node|entity|type"
    r"|(unknown |entity )+type|entitytype"
)


def fold(name: str) -> str:
    """Without case, quotation marks or spare white space."""
    # Extractors write names in capitals, where the dotless i and the dotted one are the same.
    bare = _QUOTES.sub("", unicodedata.normalize("NFKC", name)).upper().casefold()
    return " ".join(bare.split())


@lru_cache(maxsize=4096)
def real_kind(kind: str) -> str | None:
    """The kind, folded. None for a placeholder such as UNKNOWN or [ENTITY TYPE]."""
    words = " ".join(re.findall(r"[^\W_]+", fold(kind)))
    return None if _NO_KIND.fullmatch(words) else fold(kind)
