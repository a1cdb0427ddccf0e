"""Checks on an agent's steps: ours, and promptfoo's."""

import pytest
import yaml

STEPS = [
    {"tool": "search_docs", "arguments": {"query": "tea", "options": {"k": 5, "exact": True}}},
    {"tool": "read", "arguments": {"pages": [1, 2]}},
    {"tool": "search_docs", "arguments": {"query": "green tea"}},
]


def trajectory(kind, value):
    negation, _, kind = kind.rpartition(" ")
    return {"assert": [{"type": f"{'not-' * bool(negation)}trajectory:{kind}", "value": value}]}


def searching(**arguments):
    return {"tool": "search_docs", "arguments": arguments}


HOLDING = [
    {"must_call": ["search_*", "read"]},
    {"must_call": searching(options={"k": 5})},
    {"must_not_call": ["search", "delete_*", searching(query="coffee")]},
    {"max_steps": 3},
    trajectory("tool-used", ["read", "SEARCH_docs"]),
    trajectory("tool-used", {"pattern": "search*", "min": 2, "max": 2}),
    trajectory("not tool-used", ["delete", "send"]),
    trajectory("tool-sequence", ["read", "search_docs"]),
    trajectory(
        "tool-sequence", {"mode": "exact", "steps": ["search*", {"name": "read"}, "search*"]}
    ),
    trajectory("tool-args-match", {"name": "search_docs", "args": {"query": "green {{drink}}"}}),
    trajectory("step-count", {"type": "tool", "max": 3}),
]
BROKEN = [
    {"must_call": ["search"]},
    {"must_call": [searching(query="green tea", options={"k": 5})]},
    {"must_call": [searching(options={"exact": 1})]},
    {"must_not_call": [{"tool": "*", "arguments": {"pages": [1, 2]}}]},
    {"max_steps": 2},
    {"max_steps": 0},
    trajectory("tool-used", ["read", "send"]),
    trajectory("not tool-used", ["read", "send"]),
    trajectory("tool-used", {"name": "search_docs", "max": 1}),
    trajectory("tool-sequence", ["read", "read"]),
    trajectory("tool-sequence", {"mode": "exact", "steps": ["search_docs", "read"]}),
    trajectory("tool-args-match", {"name": "read", "args": {"pages": [1]}}),
    trajectory("tool-args-match", {"name": "search*", "args": {"query": "tea"}, "mode": "exact"}),
    trajectory("step-count", {"min": 4}),
]


def run(project, demands, reply=None, **suite):
    cases = [
        {"id": f"q{n}", "vars": {"question": f"Tea {n}?", "drink": "tea"}, **check}
        for n, check in enumerate(demands)
    ]
    reply = {"steps": STEPS} if reply is None else reply
    project.write("cases.yaml", yaml.safe_dump(cases))
    project.write("replies.jsonl", [{"id": one["id"], "answer": "Yes.", **reply} for one in cases])
    target = {"type": "file", "path": "replies.jsonl"}
    return project.configure(corpus=None, cases="cases.yaml", target=target, **suite).run()


def test_each_kind_holds_and_breaks(project):
    finished = run(project, [*HOLDING, *BROKEN])
    values = [row["scores"]["checks"]["value"] for row in finished.report()["cases"]]
    assert (finished.code, values) == (1, [1] * len(HOLDING) + [0] * len(BROKEN))


def test_a_suites_checks_apply_to_every_case(project):
    finished = run(project, [{"max_steps": 5}], checks={"must_not_call": "read"})
    assert finished.code == 1
    assert (
        """must_not_call 'read': it calls read({"pages": [1, 2]})"""
        in finished.suite["gates"][0]["message"]
    )


@pytest.mark.parametrize(
    ("check", "reply", "cause"),
    [
        ({"must_not_call": ["delete"]}, {}, "'reply.steps'"),
        (trajectory("not tool-used", "delete"), {}, "'reply.steps'"),
        ({"must_not_call": [searching(query="pay")]}, {"steps": ["search_docs"]}, "not known"),
    ],
)
def test_a_check_that_cannot_see_the_steps_is_an_error(project, check, reply, cause):
    finished = run(project, [check], reply)
    assert finished.code == 2 and cause in finished.suite["gates"][0]["message"]


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"must_call": [{"tool": "read", "argumnets": {}}]}, "should be a tool's name"),
        ({"max_steps": "few"}, "whole number"),
        (trajectory("step-count", {"type": "reasoning", "max": 1}), 'skip: ["trace"]'),
        (trajectory("tool-args-match", {"name": "read", "args": {}, "lax": 1}), "'lax'"),
    ],
)
def test_a_check_that_is_not_understood_stops_the_run(project, check, cause):
    run(project, [check]).refused(cause)


def test_a_table_lists_tools_in_a_cell(project):
    run(project, [{}])
    project.write("cases.csv", 'id,question,Must call,max_steps\nq0,Tea?,"read, send",3\n')
    project.configure(cases="cases.csv", target={"type": "file", "path": "replies.jsonl"})
    note = project.run().report()["cases"][0]["scores"]["checks"]["note"]
    assert (
        note.startswith("must_call 'send': it calls search_docs(")
        and "must_call 'read'" not in note
    )


def test_selftest_shows_that_the_checks_can_fail(project):
    assert run(project, [{"must_not_call": ["delete_*"]}]).code == 0
    finished = project.rag_eval("selftest")
    assert finished.code == 0 and "call forbidden tools" in finished.stdout
