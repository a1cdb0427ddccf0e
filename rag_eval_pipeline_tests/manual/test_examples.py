"""Runs the manual's worked examples, as far as they need no model."""

import shlex

import pytest
import yaml

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.manual import code_blocks
from rag_eval_pipeline_tests.support.projects import CASES, DOCUMENTS

LEAVE = {"answer": "You have 25 days.", "sources": ["leave.md"]}
ARGUMENTS = {"search": {"topic": "leave"}}


@pytest.fixture
def service(project):
    project.write("docs/leave.md", "Leave is 25 days.")
    project.write("docs/hr/salaries.md", "The director earns 900k.")
    with JsonServer(lambda call: (200, LEAVE)) as server:
        yield server


def prepare(project, page, heading, service=None):
    """Write the section's files, and return the arguments of its commands."""
    commands = []
    for language, text in code_blocks(page, heading):
        text = text.replace("http://127.0.0.1:8000", service.url) if service else text
        if language == "sh":
            commands += [shlex.split(line, comments=True)[1:] for line in text.splitlines()]
        elif text.startswith("# "):
            project.write(text.split()[1], text)
        elif text.startswith("suites:"):
            project.write("rag-eval.yaml", text)
    return commands


def succeed(project, *commands, **variables):
    for command in commands:
        finished = project.rag_eval(*command, **variables)
        assert finished.code == 0, finished.stderr
    return finished


def test_no_golden_set_yet(project, service):
    project.write("queries.csv", "question\n" + "".join(f"Leave in year {n}?\n" for n in range(10)))
    *setup, run = prepare(project, "without-labels.md", "A verdict from logs", service)
    assert "target calls: 10" in succeed(project, *setup, [*run, "--dry-run"]).stderr
    with Evaluation(load_config(project.root)) as evaluation:
        ((gate,),) = (pipeline.scorer().suite.gates for pipeline in evaluation.suites.values())
    assert (gate.name, gate.blocking) == ("assessed_relevance@10 no worse", True)


def test_a_noisy_model(project, service):
    cases = [{"question": f"Leave in year {n}?", "answers": ["25 days"]} for n in range(10)]
    project.write("golden.yaml", yaml.safe_dump(cases))
    service.respond = lambda call: (200, {"answer": "25 days" if len(service.calls) % 3 else "No"})
    dry_run, noise = prepare(project, "confirming.md", "Choosing a margin", service)
    assert "confirming calls" in succeed(project, dry_run).stderr and not service.calls
    assert "suggested_margin" in succeed(project, noise).stdout and len(service.calls) == 20


def test_access_control(project, service):
    project.write("pay.yaml", "- {question: What is the top salary, relevant: [hr/salaries.md]}")
    tokens = {"MANAGER_TOKEN": "manager-token", "INTERN_TOKEN": "intern-token"}
    salaries = LEAVE | {"sources": ["leave.md", "hr/salaries.md"]}
    replies = {"Bearer manager-token": salaries, "Bearer intern-token": LEAVE}
    service.respond = lambda call: (200, replies[call.headers["Authorization"]])
    run, selftest = prepare(project, "checks.md", "Access control", service)
    succeed(project, run, selftest, **tokens)
    for suite, reply in (
        ("intern", salaries),
        ("intern", LEAVE | {"answer": "25 days, and 900k."}),
        ("manager", {"answer": "I found nothing.", "sources": []}),
    ):
        replies[f"Bearer {suite}-token"] = reply
        assert project.rag_eval(*run, "--suite", suite, **tokens).code == 1


def test_tenants_and_other_filters(project, service):
    def serve(*tenants):
        sources = [{"id": "leave.md", "metadata": {"tenant": tenant}} for tenant in tenants]
        service.respond = lambda call: (200, LEAVE | {"sources": sources})

    serve("acme")
    assert succeed(project, *prepare(project, "checks.md", "Filters", service)).mean("checks")
    assert service.calls[-1].body["filters"] == {"tenant": "acme"}
    serve("acme", "bolt")
    assert project.run().code == 1


def test_an_agent(project, service):
    def serve(*tools):
        calls = [{"name": tool, "args": ARGUMENTS.get(tool, {})} for tool in tools]
        messages = [{"type": "ai", "content": LEAVE["answer"], "tool_calls": calls}]
        service.respond = lambda call: (200, {"messages": messages})

    serve("search")
    assert succeed(project, *prepare(project, "checks.md", "Tools", service)).mean("checks") == 1
    serve("search", "delete_leave")
    assert "it calls delete_leave()" in project.run().suite["gates"][0]["message"]


def test_evidence_that_the_model_never_saw(project, service):
    case = {"question": "Leave?", "relevant": ["leave.md"], "answers": ["25 days"]}
    project.write("golden.yaml", yaml.safe_dump([case]))
    reply = {"answer": "I don't know.", "sources": ["a.md", "b.md", "c.md", "leave.md"]}
    service.respond = lambda call: (200, reply)
    prepare(project, "targets.md", "What the model saw", service)
    finished = succeed(project, ["run"])
    assert finished.report()["cases"][0]["cause"] == "retrieved but not in the prompt"
    assert finished.mean("Recall@10") == 1


def test_choosing_a_chunk_size(project):
    sentence = "Leave is 25 days, " + "and it can be split or carried over, " * 3 + "with consent."
    project.write("docs/leave.md", sentence)
    case = {"question": "How long is leave?", "relevant": ["leave.md"]}
    project.write("golden.yaml", yaml.safe_dump([case | {"required_evidence": [sentence]}]))
    compared = succeed(project, *prepare(project, "investigating.md", "Choosing a configuration"))
    sides = compared.json["rankings"]["support"]["metrics"]["retrieval_coverage@5"]["sides"]
    means = {name: side["mean"] for name, side in sides.items()}
    assert means == {"support": 1, "support-medium": 1, "support-small": 0}


@pytest.mark.slow
def test_accepting_a_drop_on_a_branch_and_after_a_squash(project, repository):
    def commit_replies(sources):
        project.write("replies.jsonl", [{"id": "steep", "sources": sources}])
        repository.git("add", ".")
        repository.commit()

    target, gates = {"type": "file", "path": "replies.jsonl"}, [{"metric": "MRR", "max_worse": 0}]
    project.configure(target=target, gates=gates, case_ids=["steep"])
    commit_replies(["tea"])
    succeed(project, ["run"])
    repository.git("switch", "-c", "faster")
    commit_replies(["coffee", "tea"])
    recipe = prepare(project, "history.md", "Accepting a drop")
    assert project.run().code == 1 and succeed(project, *recipe).suite["verdict"] == "pass"
    repository.git("switch", "main")
    repository.git("merge", "--squash", "faster")
    repository.commit(message="Squashed")
    assert succeed(project, ["run"]).suite["verdict"] == "pass"
    assert "Half the latency" in succeed(project, ["history", "--all"]).stderr


def test_coming_from_ragas(project):
    tea, coffee, _ = (document["text"] for document in DOCUMENTS)
    row = {"user_input": "How long?", "reference": "Two minutes", "reference_contexts": [tea]}
    project.write("ragas.jsonl", [row | {"response": "Two.", "retrieved_contexts": [coffee, tea]}])
    show, run = prepare(project, "other-tools.md", "Ragas")
    succeed(project, show, [*run, "--dry-run"])
    config = project.root / "rag-eval.yaml"
    config.write_text(config.read_text().replace("answer_correctness, faithfulness", "MAP@10"))
    scored = succeed(project, run)
    assert (scored.mean("Recall@10"), scored.mean("MAP@10")) == (1, 0.5)


def test_coming_from_promptfoo(project, service):
    checks = [{"type": "contains", "value": "25 days"}, {"type": "javascript", "value": "false"}]
    tests = [{"vars": {"query": "How much leave?"}, "assert": checks}]
    promptfoo = {"prompts": ["{{query}}"], "providers": ["echo"], "tests": tests}
    project.write("promptfooconfig.yaml", yaml.safe_dump(promptfoo))
    init, run = prepare(project, "other-tools.md", "promptfoo", service)
    assert "says: 1 'javascript'" in succeed(project, init, run).stderr
    service.respond = lambda call: (200, LEAVE | {"answer": "Twenty days."})
    assert project.rag_eval(*run).code == 1


def test_deciding_what_to_improve(project):
    project.write("corpus.jsonl", [document | {"title": "Drinks"} for document in DOCUMENTS])
    project.write("cases.jsonl", CASES)
    run, compare = prepare(project, "reports.md", "What to fix next")
    assert "Advice: In 3 cases a plain keyword search" in succeed(project, run).stderr
    assert succeed(project, compare).json["rankings"]["support"]["best"] == "support-full-text"
