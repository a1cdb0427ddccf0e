"""Lists and mappings that were written inside a cell: as JSON, as Python, or with separators."""

import ast
import json
import math
import re
import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any

from rag_eval_pipeline.inputs.formats.json_files import parse_json
from rag_eval_pipeline.inputs.formats.rows import spelled
from rag_eval_pipeline.inputs.problems import Unreadable, excerpt

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# NumPy prints no commas, and Python would join such strings into one.
_STRINGS = re.compile(rf"[\[({{](?:\s*+(?:{_QUOTED})\s*+,?)++\s*+[\])}}]", re.DOTALL)
_ARRAY = re.compile(r"array\((\[.*\])(?:,\s*dtype=[^()]*)?\)", re.DOTALL)
_STARTS_AS_DATA = re.compile(r"""[\[{]\s*["'{\[“‘]""")
_CURLY_QUOTES = str.maketrans("“”„‘’", '"""\'\'')
_BARE_ITEM = re.compile(rf"\s*({_QUOTED}|[^,]+)")
_LONGEST_PYTHON = 1_000_000


def as_data(value: Any) -> Any:
    """The list or mapping that a text spells, however often it was encoded; else the value."""
    if not isinstance(value, str):
        return value
    try:
        found = structure(unquoted(value).strip())
    except Unreadable:
        return value
    return value if found is None else found


def unquoted(text: str) -> str:
    """The text within a JSON string, and within the JSON string that this may be in its turn."""
    with suppress(ValueError):
        while text.startswith('"'):
            text = json.loads(text).encode().decode()
    return text


def structure(text: str) -> Any:
    """The list or mapping that the text spells, or None. Nothing in it is run."""
    if text.startswith("array(") and (array := _ARRAY.fullmatch(text)):
        text = array[1]
    if text[:1] not in ("[", "{", "(") or text[-1] not in "]})":
        return None
    try:
        return parse_json(text)
    except Unreadable:
        raise
    except ValueError:
        pass
    if len(text) > _LONGEST_PYTHON:
        return None
    if _STRINGS.fullmatch(text) and text[0] != "(":
        text = f"[{','.join(re.findall(_QUOTED, text, re.DOTALL))}]".replace("\n", "\\n")
    elif text[1:].lstrip()[:1] in "“„‘":
        return structure(text.translate(_CURLY_QUOTES))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the backslashes in a Windows path
            value = _literal(ast.parse(text, mode="eval").body, text)
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return None
    return value if isinstance(value, list | dict) else None


def _literal(node: ast.expr | None, text: str) -> Any:
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return [_literal(item, text) for item in node.elts]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {str(_literal(key, text)): _literal(item, text) for key, item in pairs}
    if isinstance(node, ast.Call) and len(node.args) == 1 and ast.unparse(node.func)[:3] == "np.":
        return _literal(node.args[0], text)  # np.str_('a'), np.int64(1)
    if not isinstance(node, ast.Constant | ast.UnaryOp):
        raise ValueError("not a literal")
    value = ast.literal_eval(node)
    if isinstance(value, str):
        value.encode()  # a lone surrogate raises a ValueError here
    elif isinstance(value, float) and not math.isfinite(value):
        return _spelling(node, text)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        return spelled(_spelling(node, text) if isinstance(value, float) else str(value), value)
    elif value is not None and not isinstance(value, bool):
        raise ValueError("not a literal")
    return value


def _spelling(node: ast.expr, text: str) -> str:
    # ast.get_source_segment would split the whole text again for every number.
    return _lines(text)[node.lineno - 1][node.col_offset : node.end_col_offset].decode()


@lru_cache(maxsize=1)
def _lines(text: str) -> list[bytes]:
    return text.encode().split(b"\n")


def refuse_broken_structure(text: str) -> None:
    """Raises for a text that starts like a list, although `structure` found nothing in it."""
    if _STARTS_AS_DATA.match(text):
        raise Unreadable(f"{excerpt(text)} starts like a list, but is not valid JSON or Python")


def bare_list(text: str) -> list[str] | None:
    """The items of `[a, b]`, or of PostgreSQL's `{a,"b c"}`."""
    if text[:1] + text[-1:] not in ("[]", "{}") or re.search(r"[\[\]{}]", text[1:-1]):
        return None
    if text[0] == "[" and _STARTS_AS_DATA.match(text):
        return None
    inner = text[1:-1].strip()
    if re.fullmatch(r"[\d\s]+", inner):  # NumPy's [1 2 3]
        return inner.split()
    items = [item.strip() for item in _BARE_ITEM.findall(inner.replace(";", ","))]
    unquoted = [item[1:-1] if re.fullmatch(_QUOTED, item) else item for item in items]
    return None if any(item[:1] in ("'", '"') for item in unquoted) else unquoted


def split_cell(text: str, separators: str = "|;,\n") -> list[str]:
    """The items of a text that is no JSON: those of `[a, b]`, or what stands between separators."""
    if (items := bare_list(text)) is not None:
        return items
    refuse_broken_structure(text)
    return re.split(f"[{separators}]", text)


def as_list(value: Any) -> list[Any]:
    """A list as it is, nothing for None, and any other value as the only item."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
