"""What a release offered keeps working, and docs/public-surface.md lists it."""

import re
from pathlib import Path

from rag_eval_pipeline_tests.support.prerequisites import PROJECT
from rag_eval_pipeline_tests.surface import listing

PAGE = (PROJECT / "docs" / "public-surface.md").read_text(encoding="utf-8")


def named_in(text):
    return set(re.findall(r"`([^`]+)`", text))


def row(first_cell):
    found = re.search(rf"^\| `{re.escape(first_cell)}` \|(.*)", PAGE, re.MULTILINE)
    return named_in(found[1]) if found else {"the page has no such row"}


def test_nothing_that_was_released_is_gone():
    released = Path(__file__).with_name("released.txt").read_text(encoding="utf-8").splitlines()
    assert len(released) > 500
    assert set(released) - set(listing.lines()) == set()


def test_the_page_lists_every_command_and_flag():
    commands = listing.commands()
    assert {name: row(name) for name in commands} == {k: set(v) for k, v in commands.items()}


def test_the_page_lists_the_python_names():
    assert {name: row(f"rag_eval_pipeline{name}") for name in listing.PYTHON} == {
        name: set(names.split()) for name, names in listing.PYTHON.items()
    }


def test_the_page_lists_the_keys_fields_and_assets():
    keys = re.compile(r"(suites\.(gates\.|baseline\.)?)?(\w+)")
    fields = re.compile(r"(summary\.(gates\.|comparison\.)?|cases\.)?(\w+)")
    names = listing.dagster_names()
    wanted = {found[3] for found in map(keys.fullmatch, listing.configuration_keys()) if found}
    wanted |= {found[3] for found in map(fields.fullmatch, listing.report_fields()) if found}
    assert {*wanted, *names["asset"], *names["job"], *names["resource"]} - named_in(PAGE) == set()
