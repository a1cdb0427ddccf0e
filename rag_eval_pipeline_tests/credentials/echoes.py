"""Spells a value as other programs do. A launched process runs this file too."""

import base64
import html
import json
import re
from urllib.parse import quote, quote_plus


def echoes(value):
    def as_json(text):
        return json.dumps(text)[1:-1]

    octets = value.encode()
    return [
        value,
        as_json(value),
        # PHP escapes slashes, and .NET writes marks as numbers.
        as_json(value).replace("/", "\\/"),
        re.sub(r"[^A-Za-z0-9]", lambda mark: f"\\u{ord(mark[0]):04X}", value),
        as_json(as_json(value).replace("/", "\\/")),
        quote(value),
        quote(value, safe=""),
        quote_plus(value),
        re.sub(r"%..", lambda code: code[0].lower(), quote(value, safe="")),
        quote(quote(value, safe=""), safe=""),
        html.escape(value),
        html.escape(value).replace("/", "&#x2F;"),
        repr(octets),
        octets.hex(),
        base64.urlsafe_b64encode(octets).decode(),
        *(base64.b64encode(user + octets + b"!").decode() for user in (b"", b"me:", b"u:", b":")),
    ]
