"""Matching the labels of cases to the documents and pages of a corpus."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.passages import find_passages
from rag_eval_pipeline.inputs.problems import Problems, excerpt
from rag_eval_pipeline.records import Case, Document

_EXTENSION = re.compile(
    r"\.(md|markdown|mdx|txt|text|rst|adoc|html?|xhtml|pdf|docx?|pptx?|xlsx?|csv|json|ya?ml|py)$",
    re.IGNORECASE,
)
_PATH_KEYS = ("path", "file_path", "source", "file_name", "filename", "url")
_MANY_HOLDERS = 5
_PAGE_KEYS = ("page", "pages", "pagenumber", "pagenumbers", "pagenum", "pageno")
_PAGE_NUMBERS = re.compile(r"(?:pp?\.?|pages?)?[-–0-9.,; \[\]']+", re.IGNORECASE)
_PAGE_RANGE = re.compile(r"(?<![0-9.])([0-9]{1,5})(?:\.0)?(?: ?[-–] ?([0-9]{1,5}))?(?![0-9])")
_PAGE_FRAGMENT = re.compile(r"#page=([0-9]{1,5})$")

Pages = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class ResolvedLabels:
    cases: list[Case]
    missing: dict[str, list[str]]
    """For each case, its relevant ids that name no document. They stay among its labels."""
    warnings: list[str]


def resolve_labels(cases: Sequence[Case], documents: Iterable[Document]) -> ResolvedLabels:
    """Rewrite labels to the corpus's ids. `documents` is read up to three times, and not kept."""
    matches = match_names({name for case in cases for name in case.relevant}, documents)
    relevant = {name for case in cases for name, grade in case.relevant.items() if grade > 0}
    if ambiguous := sorted(name for name in relevant if is_ambiguous(name, matches[name])):
        listed = "".join(
            f"\n  '{name}' could be {some_of(matches[name])}" for name in ambiguous[:50]
        )
        raise InputError(
            f"Some labels name more than one document:{listed}", "Give more of each path."
        )
    renamed = {
        name: ids
        for name, ids in matches.items()
        if ids not in ([], [name]) and not is_ambiguous(name, ids)
    }
    passages = dict.fromkeys(passage for case in cases for passage in case.relevant_passages)
    holders = find_passages(passages, documents) if passages else {}

    resolved, missing, unfound = [], {}, {}
    for case in cases:
        labels: dict[str, int] = {}
        for name, grade in case.relevant.items():
            for known in renamed.get(name, [name]):
                labels[known] = max(grade, labels.get(known, grade))
        for passage in case.relevant_passages:
            for holder in holders[passage]:
                labels.setdefault(holder, 1)
        if labels != case.relevant:
            pages = renamed_pages(case, lambda name: renamed.get(name, [name]))
            resolved.append(replace(case, relevant=labels, relevant_pages=pages))
        else:
            resolved.append(case)
        if lost := [
            name for name, grade in case.relevant.items() if grade > 0 and not matches[name]
        ]:
            missing[case.id] = lost
        if lost := [passage for passage in case.relevant_passages if not holders[passage]]:
            unfound[case.id] = lost
    return ResolvedLabels(resolved, missing, list(_warnings(renamed, holders, unfound)))


def _warnings(
    renamed: dict[str, list[str]], holders: dict[str, list[str]], unfound: dict[str, list[str]]
) -> Iterator[str]:
    if renamed:
        example = min(renamed)
        yield (
            f"Labels matched by path or file name and not by id: {len(renamed):,}, "
            f"such as '{example}' to {some_of(renamed[example])}."
        )
    if unfound:
        yield (
            f"Relevant passages that are in no document: {sum(map(len, unfound.values())):,}, "
            f"in the cases {some_of(unfound)}."
        )
    if common := [passage for passage, ids in holders.items() if len(ids) > _MANY_HOLDERS]:
        yield (
            f"Relevant passages that are in more than {_MANY_HOLDERS} documents, which all count "
            f"as relevant: {len(common):,}, such as {excerpt(common[0])}."
        )


def is_pattern(label: str) -> bool:
    """Whether a label that is no id stands for every document that it fits, as `*2023*` does."""
    return "*" in label


def is_ambiguous(label: str, ids: Sequence[str]) -> bool:
    """Whether the label was meant for one document, yet fits several."""
    return len(ids) > 1 and not is_pattern(label)


def note_patterns(cases: Iterable[Case], problems: Problems) -> None:
    if patterns := dict.fromkeys(name for c in cases for name in c.relevant if is_pattern(name)):
        problems.note(
            f"labels with * are patterns: {some_of(patterns)}. Every document of the corpus that "
            "fits one counts as relevant. Without a `corpus`, no result can match them."
        )


def match_names(names: Iterable[str], documents: Iterable[Document]) -> dict[str, list[str]]:
    """For each name, the ids of the documents that it fits best: none, one, or several."""
    wanted = set(names)
    exact = wanted.intersection(document.id for document in documents) if wanted else set()
    by_stem: dict[str, list[str]] = {}
    # Only * is special: file names often hold brackets and question marks.
    patterns = {
        name: re.sub(r"[\[?]", r"[\g<0>]", _as_path(name))
        for name in wanted - exact
        if is_pattern(name)
    }
    for name in wanted - exact - patterns.keys():
        by_stem.setdefault(_stem(name), []).append(name)
    fits: dict[str, dict[tuple[int, int], list[str]]] = {name: {} for name in wanted - exact}
    for document in documents if by_stem or patterns else ():
        paths = [document.metadata.get(key) for key in _PATH_KEYS]
        for path in (document.id, *(path for path in paths if isinstance(path, str))):
            for name in by_stem.get(_stem(path), ()):
                if (fit := _fit(name, path)) is not None:
                    fits[name].setdefault(fit, []).append(document.id)
            for name, pattern in patterns.items():
                if fnmatchcase(f"/{_as_path(path)}", f"*/{pattern}"):
                    fits[name].setdefault((0, 0), []).append(document.id)
    return {name: [name] for name in exact} | {
        name: sorted(set(found[min(found)])) if found else [] for name, found in fits.items()
    }


def _parts(name: str) -> list[str]:
    path = unicodedata.normalize("NFC", unquote(name)).replace("\\", "/")
    # `guide.pdf#page=7` names guide.pdf, but `Normans#3` is an id of its own.
    before, _, _ = path.partition("#")
    path = before if _EXTENSION.search(before) else path
    return [part for part in path.split("/") if part not in ("", ".", "..")] or [""]


@lru_cache(maxsize=16)
def _as_path(name: str) -> str:
    """The same however its case, slashes and accents are written."""
    return "/".join(_parts(name)).casefold()


def _stem(name: str) -> str:
    return _EXTENSION.sub("", _parts(name)[-1]).casefold()


def _fit(label: str, path: str) -> tuple[int, int] | None:
    """How loosely a label names a path, lower being closer; None where it does not."""
    if unicodedata.normalize("NFC", label) == unicodedata.normalize("NFC", path):
        return (0, 0)
    if "#" in label and "#" in path and label.partition("#")[2] != path.partition("#")[2]:
        return None
    given, known = _parts(label), _parts(path)
    are_files = [bool(_EXTENSION.search(parts[-1])) for parts in (given, known)]
    looseness = 1
    if are_files[0] != are_files[1]:
        given[-1], known[-1] = _EXTENSION.sub("", given[-1]), _EXTENSION.sub("", known[-1])
        looseness = 3
    shared = min(len(given), len(known))
    # Only a file's label may have more folders than the id: `a/1` and `b/1` are not both `1`.
    if len(given) > shared and not are_files[0]:
        return None
    ends = "/".join(given[-shared:]), "/".join(known[-shared:])
    if ends[0] == ends[1]:
        return (looseness, -shared)
    if any(are_files) and ends[0].casefold() == ends[1].casefold():
        return (looseness + 1, -shared)
    return None


def pages_in(
    fields: Mapping[str, Any], note: Callable[[str], None] = lambda remark: None
) -> tuple[int, ...]:
    """From a field such as `page: 7`, `pages: [7, 9]` or `pages: "7-9"`. "iv" gets a `note`."""
    given = next((value for key, value in fields.items() if name_key(str(key)) in _PAGE_KEYS), None)
    if given in (None, "", []):
        return ()
    if not _PAGE_NUMBERS.fullmatch(text := unicodedata.normalize("NFKC", str(given))):
        note("a page is not a number, so the whole document counts.")
        return ()
    ranges = ((int(first), int(last or first)) for first, last in _PAGE_RANGE.findall(text))
    return tuple(page for first, last in ranges for page in range(first, last + 1))


def page_of_id(name: str) -> tuple[int, ...]:
    """The 7 of `guide.pdf#page=7`, or nothing."""
    return (int(found[1]),) if "#" in name and (found := _PAGE_FRAGMENT.search(name)) else ()


def renamed_pages(case: Case, ids_of: Callable[[str], Iterable[str]]) -> Pages:
    """The case's pages under its labels' new ids. `guide.pdf#page=7` leaves its page here."""
    return gathered_pages(
        (id_, case.relevant_pages.get(name) or (page_of_id(name) if id_ != name else ()))
        for name in case.relevant
        for id_ in ids_of(name)
    )


def gathered_pages(named: Iterable[tuple[str, Iterable[int]]]) -> Pages:
    """Each document's pages, in order. One that is also named without a page counts whole."""
    pages: dict[str, set[int]] = {}
    whole = set()
    for name, listed in named:
        pages.setdefault(name, set()).update(found := set(listed))
        whole |= set() if found else {name}
    return {name: tuple(sorted(found)) for name, found in pages.items() if name not in whole}
