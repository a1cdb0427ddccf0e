import json
import sys
import textwrap

import pytest

from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.records import Request, Turn
from rag_eval_pipeline_tests.support.live_targets import ask, has_ended, ids
from rag_eval_pipeline_tests.support.servers import wait_for
from rag_eval_pipeline_tests.support.terminal import raises_showing

TARGET = {"type": "python", "function": "app:answer"}


@pytest.fixture
def call(tmp_path):
    def call(source, *questions, **options):
        (tmp_path / "app.py").write_text(textwrap.dedent(source))
        return ask(TARGET | options, *questions, folder=tmp_path, k=2)

    return call


def test_a_function_gets_what_it_names_and_may_print(call, capfd):
    source = """
        import json, sqlite3
        database = sqlite3.connect(":memory:")
        def answer(question, top_k, history=None, doctype="any"):
            print("debugging", database.execute("select 1").fetchone())
            return json.dumps([question, top_k, history, doctype])
    """
    follow_up = Request("b", "é?", (Turn("q", "a"),), {"doctype": "faq"})
    plain, full, unsent = call(source, "a", follow_up, Request("c", "c", filters={"year": 1}))
    assert json.loads(plain.reply.answer) == ["a", 2, None, "any"]
    assert json.loads(full.reply.answer) == ["é?", 2, [{"question": "q", "answer": "a"}], "faq"]
    assert "'filters.year'" in unsent.error
    assert capfd.readouterr() == ("", "")
    assert "app" not in sys.modules


def test_async_calls_run_together_and_objects_are_read_as_data(call):
    source = """
        import asyncio, dataclasses, pathlib
        @dataclasses.dataclass
        class Hit:
            path: pathlib.Path
        arrived = []
        async def answer(question):
            arrived.append(question)
            while len(arrived) < 3:
                await asyncio.sleep(0.01)
            return [Hit(pathlib.Path(question))]
    """
    outcomes = call(source, *"abc", concurrency=3, reply={"source": {"id": "path"}}, timeout=10)
    assert list(map(ids, outcomes)) == [["a"], ["b"], ["c"]]


def test_an_object_is_never_scored_by_its_repr(call):
    source = """
        from rag_eval_pipeline.records import Reply, Source
        def answer(question):
            return {
                "struct": Reply(sources=(Source("a"),)),
                "keys": dict.fromkeys("aab").keys(),
                "bytes": "thé".encode(),
                "spare": {"answer": "Yes", "client": object()},
                "map": map(str, "ab"),
                "nested": {"sources": [object()]},
            }[question]
    """
    struct, keys, text, spare, lazy, nested = call(
        source, "struct", "keys", "bytes", "spare", "map", "nested", retries=0
    )
    assert (ids(struct), ids(keys)) == (["a"], ["a", "b"])
    assert (text.reply.answer, spare.reply.answer) == ("thé", "Yes")
    assert '"type": "map"' in lazy.error
    assert "a source has no 'id'" in nested.error


def test_faults_of_the_function(call, tmp_path):
    source = """
        import os, subprocess, time
        tries = []
        def answer(question):
            tries.append(question)
            if question == "flaky" and len(tries) == 1:
                raise ConnectionResetError("reset")
            if question == "bug":
                raise KeyError(tries.count("bug"))
            if question == "hang":
                time.sleep(60)
            if question == "crash":
                print("out of memory")
                os._exit(1)
            odd = {"none": None, "stream": (c for c in "ab"), "large": "x" * 2000}
            return odd.get(question, str(subprocess.Popen(["sleep", "60"]).pid))
    """
    questions = ["flaky", "bug", "none", "stream", "large", "crash", "last"]
    flaky, *failed, last = call(source, *questions, retries=1, max_reply_mb=0.001)
    phrases = [
        "KeyError at app.py, line 9: «1»",
        "nothing at",
        "generator",
        "limit of",
        "out of memory",
    ]
    for outcome, phrase in zip(failed, phrases, strict=True):
        assert phrase in outcome.error
    for outcome in (flaky, last):
        wait_for(lambda outcome=outcome: has_ended(outcome.reply.answer), "its child to end", 10)
    hung, after = call(source, "hang", "after", retries=0, timeout=0.7)
    assert "timed out" in hung.error
    assert after.error is None


@pytest.mark.parametrize(
    ("source", "options", "phrase"),
    [
        ("import absent_package", {}, "at app.py, line 1: «No module named 'absent_package'»"),
        ("other = 1", {}, "no attribute 'answer'"),
        ("", {"python": "venv/bin/python"}, "Cannot run"),
        ("", {"function": "app.py:answer"}, "module:function"),
    ],
)
def test_a_function_that_cannot_be_loaded(call, source, options, phrase):
    with raises_showing(RagEvalError, match=phrase):
        call(source, "q", **options)


def test_a_launched_function_is_the_commits_own(project, repository):
    source = "import os\ndef answer(q):\n    print('asked')\n    return [os.environ.get('X', %r)]\n"
    suite = {"metrics": ["Hit@1"], "case_ids": ["steep"], "confirm": False}
    project.configure(target=TARGET | {"launch": {}}, **suite)
    good = repository.commit({"src/app.py": source % "tea"})
    repository.commit({"src/app.py": source % "cocoa"})
    earlier, head = project.run("--commit", good, X="leaked"), project.run()
    assert (earlier.mean("Hit@1"), head.mean("Hit@1")) == (1, 0)
    assert "launched" in earlier.report("report.md")
    (log,) = (project.store / "logs/drinks" / good).glob("*-target.log")
    assert log.read_text() == "asked\n"


def test_a_launched_function_may_not_import_from_the_work_tree(project, repository):
    launch = {"set_env": {"PYTHONPATH": str(project.root / "lib")}}
    project.configure(target=TARGET | {"launch": launch})
    repository.commit({"app.py": "from engine import answer", "lib/engine.py": "answer = str"})
    finished = project.run()
    assert finished.code == 2
    assert "'engine' was imported from the work tree" in finished.stderr
