"""YAML read the way people mean it: `007` and `no` stay text, and no key is silently dropped."""

import re
import unicodedata
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import ConstructorError

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.text_encoding import detect_encoding

_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?[0-9]*\.[0-9]+([eE][-+][0-9]+)?",
    "merge": r"<<",
}
# Their values are names, read as a golden set's are: 1.10 stays 1.10, and accents are composed.
_NAMING_KEYS = {"case_ids", "branches", "tag", "revision", "split", "sheet"}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})\\Z"))
            for tag, pattern in _PLAIN_SCALARS.items()
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key '{key.value}' is given twice"
                    raise ConstructorError(None, None, problem, key.start_mark)
                seen.add(key.value)
                if key.value in _NAMING_KEYS:
                    _read_as_names(value)
        return super().construct_mapping(node, deep)


def _read_as_names(node: yaml.Node) -> None:
    for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        if isinstance(item, yaml.ScalarNode):
            item.value = unicodedata.normalize("NFC", item.value)
            if re.fullmatch(r"[0-9]+\.[0-9]+0", item.value):
                item.tag = "tag:yaml.org,2002:str"


def read_yaml(path: Path) -> Any:
    try:
        content = path.read_bytes()
        text = content.decode(detect_encoding(content))
        return yaml.load(text, _Loader)
    except OSError as error:
        raise ConfigError(f"It cannot be read: {error.strerror}.", "Check the file.") from None
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a secret.
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ConfigError(
            f"It is not valid YAML: {line}{error.problem}.",
            f"{syntax_hint(text, error).capitalize()}.",
        ) from None
    except (yaml.YAMLError, UnicodeError, RecursionError):
        raise ConfigError("It is not a YAML text file.", "Save it as UTF-8.") from None


def syntax_hint(text: str, error: yaml.MarkedYAMLError) -> str:
    """The likely remedy. The parser may notice a fault only on the line after it."""
    at = error.problem_mark.line if error.problem_mark else 0
    near = "\n".join(text.splitlines()[max(at - 1, 0) : at + 1])
    if re.search(r"(^ *|[:-])\xa0", near, re.MULTILINE):
        return "replace the no-break space on this line, or the one before, with a plain one"
    if "\t" in near:
        return "indent with spaces, not tabs"
    return "check the indents, and quote values that hold ': ', '{' or '#'"
