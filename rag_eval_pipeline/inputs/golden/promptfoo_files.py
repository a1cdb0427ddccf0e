"""A promptfoo configuration as plain tests: its includes, references, scenarios and lists."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs import limits
from rag_eval_pipeline.inputs.cells import as_list
from rag_eval_pipeline.inputs.formats.json_files import place_of
from rag_eval_pipeline.inputs.formats.rows import RawRow
from rag_eval_pipeline.inputs.formats.tables import TABLES, TREES, TableSettings, format_of
from rag_eval_pipeline.inputs.golden.promptfoo import VARIABLE, filled_in
from rag_eval_pipeline.inputs.golden.shapes import with_defaults
from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.inputs.text import read_text

_FILE = "file://"
_TEXTS = ("txt", "md")
_MOST_COMBINATIONS = 10_000


def is_configuration(tree: Any) -> bool:
    """Also true of a list of its tests."""
    given = tree if isinstance(tree, dict) else {"tests": tree}
    items = [*as_list(given.get("tests")), *as_list(given.get("scenarios"))]
    return bool(items and given.keys() & {"defaultTest", "providers"}) or any(
        item.keys() & {"vars", "$ref"} or item.keys() >= {"config", "tests"}
        if isinstance(item, dict)
        else str(item).startswith(_FILE)
        for item in items
    )


@dataclass
class Configuration:
    path: Path
    is_question: Callable[[str], bool]
    reading: TableSettings

    def rows(self, tree: Any) -> list[RawRow]:
        """A row for each test that promptfoo would run. What cannot be followed is an error."""
        tree = tree if isinstance(tree, dict) else {"tests": tree}
        own = {key: tree.get(key) for key in ("tests", "scenarios", "defaultTest", "defaults")}
        given = self._dereferenced(own, tree, self.path)
        tests = list(self._tests(given["tests"], self.path))
        for scenario in self._tests(given["scenarios"], self.path):
            inner = list(self._tests(scenario.values.get("tests"), self.path))
            shared = self._tests(scenario.values.get("config") or {}, self.path)
            tests += (
                test._replace(values=with_defaults(test.values, settings.values, may_decline=False))
                for settings in shared
                for test in inner or [RawRow(scenario.place, {})]
            )
        for default in self._tests(given["defaultTest"] or given["defaults"], self.path):
            tests = [t._replace(values=with_defaults(t.values, default.values)) for t in tests]
        return [row for test in tests for row in self._combinations(test)]

    def _tests(self, given: Any, within: Path, depth: int = 0) -> Iterator[RawRow]:
        """Tests, or scenarios, that stand in the file `within` or in those that it names."""
        for number, item in enumerate(as_list(given), 1):
            if isinstance(item, list):
                yield from self._tests(item, within, depth)
            elif isinstance(item, dict) and ("path" not in item or "vars" in item):
                yield RawRow(place_of(item, within, number), self._with_files(item, within))
            elif item is not None:
                named = item["path"] if isinstance(item, dict) else item
                yield from self._included(str(named), within, depth + 1)

    def _included(self, named: str, within: Path, depth: int) -> Iterator[RawRow]:
        pattern, _, sheet = named.partition("#")
        for path in self._files(pattern, within, depth):
            if format_of(path) in TREES:
                yield from self._tests(self._tree(path), path, depth)
                continue
            reading = TableSettings(self.reading.score, self.reading.problems, sheet or None)
            for row in TABLES[format_of(path)](path, reading):
                # In a table, every column but promptfoo's own is a variable.
                own = {k: v for k, v in row.values.items() if k.startswith("__") or k == "id"}
                variables = {k: v for k, v in row.values.items() if k not in own}
                is_test = not row.flat and row.values.keys() & {"vars", "assert"}
                values = row.values if is_test else {"vars": variables} | own
                yield row._replace(values=self._with_files(values, path))

    def _files(self, named: str, within: Path, depth: int = 0) -> list[Path]:
        found = [path for path in self._found(named, within) if format_of(path) in TABLES | TREES]
        if not found or depth > limits.NESTING:
            raise InputError(
                f"{within} includes {excerpt(named)}, which "
                + ("includes itself." if found else "is no file of YAML, JSON, CSV or xlsx here."),
                "Check the path. Code and addresses are not followed, so save their tests first.",
            )
        return found

    def _found(self, named: str, within: Path) -> list[Path]:
        """A path starts at the configuration's folder, or else at that of the file that has it."""
        for folder in (self.path.parent, within.parent):
            path = folder / named.removeprefix(_FILE).strip()
            root = Path(path.anchor)
            paths = root.glob(str(path.relative_to(root))) if "*" in named else [path]
            if found := sorted(filter(Path.is_file, paths)):
                return found
        return []

    def _tree(self, path: Path) -> Any:
        tree = TREES[format_of(path)](path, self.reading.problems)
        return self._dereferenced(tree, tree, path)

    def _dereferenced(self, value: Any, root: Any, within: Path, depth: int = 0) -> Any:
        """With what each `$ref` points to. One that is not found may be a schema's own."""
        import jsonpath

        if depth > limits.NESTING:
            raise InputError(f"In {within}, a $ref leads back to itself.", "Write it out.")
        if isinstance(value, list):
            return [self._dereferenced(item, root, within, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        # A copy, so that it still knows its line.
        own = copy(value)
        own.update({k: self._dereferenced(v, root, within, depth + 1) for k, v in value.items()})
        file, _, pointer = str(value.get("$ref", "")).partition("#")
        if file and (found := self._found(file, within)) and format_of(found[0]) in TREES:
            within, root = found[0], TREES[format_of(found[0])](found[0], self.reading.problems)
        elif file or not pointer.startswith("/"):
            return own
        target = jsonpath.JSONPointer(pointer).resolve(root, default=None)
        if (target := self._dereferenced(target, root, within, depth + 1)) is None:
            return own
        beside = {key: item for key, item in own.items() if key != "$ref"}
        return target | beside if isinstance(target, dict) else target

    def _with_files(self, test: dict[str, Any], within: Path) -> dict[str, Any]:
        """The test, with the content of the files that its variables and assertions name."""
        test = dict(test)
        if isinstance(test.get("vars"), str | list):
            files = (path for name in as_list(test["vars"]) for path in self._files(name, within))
            trees = (self._tree(path) for path in files if format_of(path) in TREES)
            mappings = (tree for tree in trees if isinstance(tree, dict))
            test["vars"] = {name: tree[name] for tree in mappings for name in tree}
        if isinstance(variables := test.get("vars"), dict):
            used = self._used(test) & variables.keys()
            test["vars"] = variables | {key: self._loaded(variables[key], within) for key in used}
        if "assert" in test:
            test["assert"] = self._loaded(test["assert"], within)
        return test

    def _loaded(self, value: Any, within: Path, depth: int = 0) -> Any:
        """Code is never loaded, so its `file://` stays."""
        if depth > limits.NESTING:
            return value
        if isinstance(value, list):
            return [self._loaded(item, within, depth + 1) for item in value]
        if isinstance(value, dict):
            parts = (key for key in ("value", "assert") if key in value)
            return value | {key: self._loaded(value[key], within, depth + 1) for key in parts}
        found = self._found(value, within) if str(value).startswith(_FILE) else []
        if not found or any(format_of(path) not in (*TREES, *_TEXTS) for path in found):
            return value
        contents = [
            self._loaded(self._tree(path), path, depth + 1)
            if format_of(path) in TREES
            else read_text(path, self.reading.problems).strip()
            for path in found
        ]
        return contents if contents[1:] else contents[0]

    def _used(self, test: dict[str, Any]) -> set[str]:
        """The variables that shape the question or an assertion. Any other may be a label."""
        asked = {name for name in test["vars"] if self.is_question(f"vars.{name}")}
        return asked | set(VARIABLE.findall(str(test)))

    def _combinations(self, test: RawRow) -> Iterator[RawRow]:
        """A variable that is a list of texts makes a test for each of them."""
        variables, options = test.values.get("vars"), test.values.get("options")
        if not isinstance(variables, dict):
            yield test
            return
        is_off = isinstance(options, dict) and str(options.get("disableVarExpansion")) == "true"
        used = set() if is_off else self._used(test.values)
        choices = [
            value if key in used and type(value) is list and str in map(type, value) else [value]
            for key, value in variables.items()
        ]
        for number, chosen in enumerate(product(*choices)):
            if number > _MOST_COMBINATIONS:
                raise InputError(f"{test.place}: its lists make too many tests.", "Split it up.")
            named = dict(zip(variables, chosen, strict=True))
            filled = {name: filled_in(value, named) for name, value in named.items()}
            yield test._replace(values=test.values | {"vars": filled})
