"""Makes a sample of a release's store: FOLDER/store, and its system's git history in history.txt.

A sample stands for what users hold, so never make one again; give a new format a new folder.
In a checkout of the release: python -m rag_eval_pipeline_tests.store.make_sample FOLDER
"""

import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from rag_eval_pipeline_tests.support.projects import CASES, Project
from rag_eval_pipeline_tests.support.repositories import ScratchRepository
from rag_eval_pipeline_tests.support.s3_server import S3Server
from rag_eval_pipeline_tests.support.servers import wait_for

ANSWERS = ("two minutes", "before grinding", "on the trunk")
# Each commit's subject, and where it ranks the right document for each of the three cases.
RANKS = {
    "first": [1, 1, 2],
    "better": [1, 1, 1],
    "failed": [3, 2, 1],
    "accepted": [2, 1, 1],
    "unfinished": [2, 1, 1],
}
SYSTEM = """\
import json, time
from pathlib import Path

def answer(question):
    with open("asked.txt", "a") as asked:
        print(question, file=asked)
    if "cocoa" in question and Path("hang").exists():
        time.sleep(600)
    return json.loads(Path("replies.json").read_text())[question]
"""


def replies(ranks):
    for case, answer, rank in zip(CASES, ANSWERS, ranks, strict=True):
        sources = [id_ for id_ in ("tea", "coffee", "cocoa") if id_ not in case["relevant"]]
        sources.insert(rank - 1, *case["relevant"])
        yield case["question"], {"answer": answer if rank == 1 else "unsure", "sources": sources}


def fill(project, repository, s3):
    project.write("system.py", SYSTEM)
    answered = zip(CASES, ANSWERS, strict=True)
    project.write("cases.jsonl", [case | {"answers": [answer]} for case, answer in answered])
    project.configure(
        {"store": "s3://sample"},
        target={"type": "python", "function": "system:answer"},
        metrics=["MRR", "Hit@3", "exact_match"],
        gates=[{"metric": "MRR", "max_worse": 0}],
    )
    repository.git("add", ".")
    for subject, ranks in RANKS.items():
        text = json.dumps(dict(replies(ranks)), indent=1) + "\n"
        repository.commit({"replies.json": text}, subject)
        if subject != "unfinished":
            print(subject, project.run().json["verdict"])
        if subject == "better":
            print("and again", project.run().json["verdict"])
        if subject == "accepted":
            project.rag_eval("baseline", "accept", "HEAD", "--reason", "Twice as fast")

    def two_replies_saved():
        batches = (s3.client.get_object(Bucket=s3.bucket, Key=key) for key in s3.keys("unfinished"))
        return sum(batch["Body"].read().count(b"\n") for batch in batches) == 2

    project.write("hang", "")
    with project.start("rag-eval", "run") as killed:
        wait_for(two_replies_saved, "the journal", 600)
        os.killpg(killed.pid, signal.SIGKILL)


def main(sample):
    # Through S3, so that the locations in reports name no folder of this machine.
    s3 = S3Server()
    s3.bucket = "sample"
    s3.client.create_bucket(Bucket=s3.bucket)
    os.environ.update(s3.variables, AWS_EC2_METADATA_DISABLED="true", DAGSTER_DISABLE_TELEMETRY="1")
    with tempfile.TemporaryDirectory() as folder:
        repository = ScratchRepository(Path(folder))
        fill(Project(repository.root), repository, s3)
        (sample / "history.txt").write_text(repository.git("fast-export", "main") + "\n")
        failed = repository.git("rev-parse", "HEAD~2")
    # To keep it small: no pages, and the asset values of one run.
    run = Path(min(s3.keys(f"assets/drinks/report/{failed}"))).stem
    for key in s3.keys(""):
        is_wanted = not key.startswith("assets/") or failed in key or run in key
        if is_wanted and not key.endswith(".html"):
            (path := sample / "store" / key).parent.mkdir(parents=True, exist_ok=True)
            s3.client.download_file(s3.bucket, key, str(path))
    s3.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
