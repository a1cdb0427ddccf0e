"""A real LangGraph agent, from `init` to the report of a commit that breaks it."""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from rag_eval_pipeline.inputs.messages import steps_in
from rag_eval_pipeline.records import Step
from rag_eval_pipeline_tests.support.browser import chromium
from rag_eval_pipeline_tests.support.servers import free_port, listening, stopping, wait_for

pytestmark = pytest.mark.slow
ROOMS = range(1, 13)


@contextmanager
def serving(project):
    shutil.copy(Path(__file__).with_name("langgraph_service.py"), project.root / "agent.py")
    cases = [
        {"id": f"q{n}", "question": f"Where is room {n}?", "relevant": [f"room-{n}.md"]}
        for n in ROOMS
    ]
    defaults = {"must_call": ["search"], "must_not_call": ["delete_*"]}
    project.write("cases.yaml", yaml.safe_dump({"defaults": defaults, "cases": cases}))
    port = free_port()
    with open(project.root.parent / "agent.log", "w") as log:  # noqa: PTH123
        started = project.start("python", "agent.py", port, output=log)
    with stopping(started):
        wait_for(lambda: listening(port), "the agent")
        yield f"http://127.0.0.1:{port}"


def test_a_commit_that_stops_searching_or_deletes_fails_and_is_explained(project, repository):
    def run_with(plan):
        agent = project.root / "agent.py"
        agent.write_text(agent.read_text().replace('PLAN = ["search"]', f"PLAN = {plan}"))
        repository.git("add", ".")
        repository.commit()
        return project.run()

    with serving(project) as url:
        assert project.rag_eval("init", "--url", url, "--cases", "cases.yaml").code == 0
    config = yaml.safe_load((project.root / "rag-eval.yaml").read_text())
    (suite,) = config["suites"].values()
    launch = {"start": f"{sys.executable} agent.py {{port}}"}
    suite["target"] |= {"url": "http://127.0.0.1:{port}", "launch": launch}
    project.write("rag-eval.yaml", yaml.safe_dump(config))
    first = run_with('["search"]')
    assert (first.code, first.mean("checks"), first.mean("Hit@10")) == (0, 1, 1)

    for branch, plan, broken, statement in (
        ("lazy", [], "must_call 'search': it calls no tool", "no longer calls 'search'"),
        (
            "rash",
            ["search", "delete_booking"],
            "it calls delete_booking(",
            "now calls 'delete_booking'",
        ),
    ):
        repository.git("switch", "-c", branch, "main")
        finished = run_with(plan)
        gate = next(gate for gate in finished.suite["gates"] if gate["metric"] == "checks")
        assert (finished.code, gate["verdict"]) == (1, "fail"), finished.stderr
        assert broken in gate["message"] and statement in finished.stderr
        assert len(finished.suite["patterns"][0]["cases"]) == len(ROOMS)
        assert finished.mean("Hit@10") == bool(plan)
        row = finished.report()["cases"][0]
        assert [step["tool"] for step in row["steps"]] == plan
        assert row["before"]["steps"] == [
            {"tool": "search", "arguments": {"query": row["question"]}}
        ]

    with chromium() as browser:
        page = browser.new_page()
        page.goto(Path(finished.suite["reports"]["report.html"]).as_uri() + "#case=q1")
        steps = page.locator("section", has=page.locator("> h4", has_text="Steps"))
        assert steps.locator("li").count() == 3
        assert steps.locator("ins").inner_text() == 'delete_booking({"query": "Where is room 1?"})'


def test_the_chunks_of_its_messages_are_joined():
    from langchain_core.messages import AIMessageChunk

    pieces = [{"name": "search", "id": "1", "args": ""}, {"args": '{"query'}, {"args": '": "tea"}'}]
    chunks = [AIMessageChunk("", tool_call_chunks=[piece | {"index": 0}]) for piece in pieces]
    events = [{"event": "messages", "data": [chunk.model_dump(), {}]} for chunk in chunks]
    assert steps_in(events) == (Step("search", {"query": "tea"}),)


@pytest.mark.parametrize("mode", ["updates", "values"])
def test_init_finds_the_steps_in_its_streams(project, mode):
    with serving(project) as url:
        started = project.rag_eval("init", "--url", f"{url}/stream/{mode}", "--cases", "cases.yaml")
        assert started.code == 0, started.stderr
        row = project.run().report()["cases"][0]
    assert row["steps"] == [{"tool": "search", "arguments": {"query": "Where is room 1?"}}]
