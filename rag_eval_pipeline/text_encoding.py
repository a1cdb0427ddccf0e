"""Telling which encoding a file was saved in. Nothing else in the package decides that."""


def detect_encoding(sample: bytes) -> str:
    """The codec that fits best. Decoding with it may still fail, as it does for a binary file."""
    # Plain ASCII needs no detector, which is slow to load. A zero byte may be half of UTF-16's.
    if sample.isascii() and b"\0" not in sample:
        return "utf-8"
    import chardet

    return chardet.detect(sample, prefer_superset=True, compat_names=False)["encoding"] or "utf-8"
