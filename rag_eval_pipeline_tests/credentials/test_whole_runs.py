"""Secrets are planted, and servers and a launched process echo them in every spelling."""

import gzip
import json
import random
import re
import shlex
import string
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet
import pytest

from rag_eval_pipeline import evaluate
from rag_eval_pipeline.cli.ci_comment import comment_text
from rag_eval_pipeline.records import digest
from rag_eval_pipeline_tests.credentials import echoes as echoes_module
from rag_eval_pipeline_tests.credentials.echoes import echoes
from rag_eval_pipeline_tests.support.deployments import PYTHON, SERVER, START
from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.language_models import ModelServer
from rag_eval_pipeline_tests.support.projects import CASES

# Nobody named it, so only keeping a server's words out of messages can hide it.
UNKNOWN = "a password that only the server knows"
DYING = f"""
import sys
from echoes import echoes
print({UNKNOWN!r})
for value in sys.stdin.read().splitlines() + sys.argv[1:]:
    print(*echoes(value), sep="\\n")
sys.exit({UNKNOWN!r})
"""


def planted(seed, count):
    chance, letters = random.Random(seed), string.ascii_letters + string.digits

    def run():
        return "".join(chance.choices(letters, k=chance.randint(9, 14)))

    return [f"{run()}/{run()}{chance.choice('+&~!<é')}{run()}" for _ in range(count)]


def stored(folder):
    contents = {}
    for file in filter(Path.is_file, folder.rglob("*")):
        content = file.read_bytes()
        if file.suffix == ".parquet":
            content = str(pyarrow.parquet.read_table(file).to_pylist()).encode()
        content = gzip.decompress(content) if file.suffix == ".gz" else content
        contents[str(file.relative_to(folder))] = content.decode(errors="replace")
    return contents


def assert_kept_from(secrets, project, done):
    (reports := project.root / "reports").mkdir()
    (reports / "result.json").write_text(done.stdout)
    project.write("reports/drinks/summary.md", done.report("summary.md"))
    outputs = stored(project.store) | {"stdout": done.stdout, "stderr": done.stderr}
    outputs["comment"] = comment_text(reports, "run")
    # Whatever escapes the marks, these stretches of letters and digits stay as they are.
    stretches = {
        stretch[1:-1]
        for secret in secrets
        for echo in echoes(secret)
        for stretch in re.findall("[A-Za-z0-9]{9,}", echo)
    }
    assert {name for name in outputs if any(part in outputs[name] for part in stretches)} == set()
    holders = {name.partition("/")[0] for name in outputs if UNKNOWN in outputs[name]}
    assert holders == {"logs", "stderr"}
    key, entry = re.search(r"see (\S+), entry (\d+)", outputs["comment"].replace("\\", "")).groups()
    assert UNKNOWN in outputs[key].split(f"--- entry {entry}\n")[1].split("--- entry")[0]


@pytest.mark.parametrize("seed", range(2))
def test_what_a_target_and_a_model_echo_is_in_no_output(project, seed):
    secrets = [secret.replace("é", "=") for secret in planted(seed, 5)]
    variables = dict(zip(("ALPHA", "BETA", "GAMMA", "DELTA", "OMEGA"), secrets, strict=True))
    said = " ".join(echo for secret in secrets for echo in echoes(secret))

    def answer(call):
        if call.body["question"] == CASES[0]["question"]:
            return 400, f"{UNKNOWN} {said}"
        return 200, {"answer": said, "sources": [{"id": "coffee", "text": said}]}

    project.write("cases.jsonl", [case | {"answers": ["Yes."]} for case in CASES])
    with (
        JsonServer(answer) as server,
        ModelServer("openai", lambda body: {"reason": said, "correct": True}) as judge,
    ):
        judge.first = [(400, f"{UNKNOWN} {said}")]
        target = {"type": "http", "url": server.url, "token_env": "ALPHA"}
        target |= {"params": {"tenant": "${BETA}"}, "headers": {"X-Team": "${GAMMA}"}}
        llm = judge.block(api_key_env="DELTA", headers={"X-Team": "${OMEGA}"})
        project.configure({"llm": llm}, target=target, metrics=["MRR", "answer_correctness"])
        done = project.run(**variables)
    assert done.code == 2 and server.calls[0].query == {"tenant": secrets[1]} and judge.calls
    assert_kept_from(secrets, project, done)


@pytest.mark.parametrize("seed", range(2))
def test_what_a_launched_process_echoes_is_in_no_output(project, repository, seed):
    azure, database, bare, flag, prefix, in_url, body = secrets = planted(seed + 10, 7)
    variables = {
        "AZURE_STORAGE_CONNECTION_STRING": f"AccountName=docs;AccountKey='{azure}';Suffix=core",
        "DATABASE": f"host=db password='{database}' port=5432",
        "OPENAIKEY": bare,
    }
    repository.commit({"echoes.py": Path(echoes_module.__file__).read_text(), "dying.py": DYING})
    # The parts reach it through a file, as if it had parsed them out of the variables.
    parts = project.root.parent / "parts"
    parts.write_text("\n".join([*variables.values(), *secrets]))
    start = f"KEY={shlex.quote(prefix)} {PYTHON} dying.py --api-key {shlex.quote(flag)} {{port}} "
    start += f"pg://me:{quote(in_url, safe='')}@db/x < {parts}"
    url = "http://127.0.0.1:{port}"
    target = {"type": "http", "url": url, "launch": {"start": start, "env": list(variables)}}
    sent = {"id": "{id}", "text": "{text}", "password": body}
    target["upload"] = {"type": "http", "url": url, "body": sent}
    done = project.configure(target=target).run(**variables)
    assert done.code == 2 and "did not start" in done.stderr
    assert_kept_from(secrets, project, done)


def test_an_ordinary_value_costs_no_score_and_a_secret_in_an_id_is_an_error(project):
    index = "kb_7f3a9c2e41d0"
    case = {"question": "Where?", "answers": ["production"], "relevant": [f"{index}/production"]}
    project.write("cases.jsonl", [case])
    reply = {"answer": "production", "sources": case["relevant"]}
    variables = {"STAGE": "production", "THE_INDEX": index}
    with JsonServer(lambda call: (200, reply)) as server:
        target = {"type": "http", "url": server.url, "params": {"stage": "${STAGE}"}}
        target["headers"] = {"X-Index": "${THE_INDEX}"}
        suite = {"corpus": None, "target": target, "metrics": ["MRR", "token_f1"]}
        project.configure(**suite)
        refused = project.process("rag-eval", "run", **variables)
        assert refused.code == 2 and "'plain_env'" in refused.stderr
        done = project.configure({"plain_env": ["THE_INDEX"]}, **suite).run(**variables)
    assert (done.mean("MRR"), done.mean("token_f1")) == (1, 1)


@pytest.mark.parametrize("kind", [{"type": "http"}, {"type": "mcp", "tool": "search"}])
def test_a_message_names_an_address_without_its_variables_values(project, kind):
    with JsonServer(lambda call: (404, {})) as server:
        target = kind | {"url": server.url + "/hooks/${HOOK}"}
        done = project.configure(target=target).run(HOOK="open-sesame")
    assert server.calls[0].path == "/hooks/open-sesame" and "/hooks/${HOOK}" in done.stderr
    assert "open-sesame" not in done.stdout + done.stderr + str(stored(project.store))


def test_evaluate_has_no_lasting_store_and_so_shows_what_the_server_said():
    with JsonServer(lambda call: (400, "No such index")) as server:
        report = evaluate(cases=CASES, target={"type": "http", "url": server.url})
    assert "No such index" in repr(report) and "No such index" not in report.to_markdown()


def test_an_attempt_whose_command_was_stored_as_written_still_pools(project, repository):
    (key,) = planted(20, 1)
    repository.commit({"serve.py": SERVER, "ranking.txt": "tea"})
    start = f"{START} --api-key {shlex.quote(key)}"
    target = {"type": "http", "url": "http://127.0.0.1:{port}/q", "launch": {"start": start}}
    assert project.configure(target=target, confirm=False).run().code == 0
    (path,) = project.store.rglob("manifest.json")
    assert not any(key[:9] in content for content in stored(project.store).values())
    # The manifest as the first release wrote it.
    manifest = json.loads(path.read_text())
    launch = {"build": [], "start": start, "ingest": [], "builds_index": False, "submodules": True}
    written = target | {"launch": launch | {"env": {}, "set_env": {}}}
    assert manifest["fingerprint"] == digest([written, manifest["k"], manifest["corpus"]])
    assert manifest.pop("system") == digest(written)[:16]
    path.write_text(json.dumps(manifest | {"target": written}))

    repository.commit({"README": "More."})
    later = project.run()
    assert later.suite["baseline_sha"] == manifest["commit"]
    assert not later.suite["comparison"].get("settings_changed")
    assert key[:9] not in later.stdout + later.report("summary.md") + later.report("report.html")
