"""Made format_2/packs: two commits, with their corpora and replies in parts.

The sample stands for what users hold, so do not make it again, and do not change `documents` or
`replies`, which say what it must hold. Reports and assets are left out: format_2/store has those.
"""

import shutil
import tempfile
from pathlib import Path

from rag_eval_pipeline_tests.support.projects import Project

STORE = Path(__file__).parent / "format_2" / "packs"
COMMITS = ("aaaa", "bbbb")
CASES = [{"id": f"q{n}", "question": f"What is {n}?", "relevant": [f"d{n}"]} for n in range(20)]


def documents(step):
    """The second commit adds enough for a pack of its own, and each later one a single document."""
    count = 80 + step if step else 40
    return [{"id": f"d{n}", "text": f'Thé "{n}" \\ 茶\n' * 120} for n in range(count)]


def replies(step):
    """From the second commit on, the first case has its document last."""
    texts = documents(step)
    for n, case in enumerate(CASES):
        sources = [texts[n], texts[20 + n], *texts[40 + 2 * n : 42 + 2 * n]]
        order = -1 if step and not n else 1
        yield {"id": case["id"], "answer": f"Answer {step}.{n}", "sources": sources[::order]}


def prepare(project, step, **top):
    project.write("corpus.jsonl", documents(step))
    project.write("cases.jsonl", CASES)
    project.write("replies.jsonl", list(replies(step)))
    target = {"type": "file", "path": "replies.jsonl"}
    gates = [{"metric": "MRR", "max_worse": 1}]
    return project.configure(top, target=target, metrics=["MRR"], gates=gates)


def main():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        for step, commit in enumerate(COMMITS):
            against = ("--baseline", COMMITS[0]) if step else ()
            print(commit, prepare(project, step).run("--commit", commit, *against).json["verdict"])
        for name in ("attempts", "cache", "objects", "verdicts"):
            shutil.copytree(project.store / name, STORE / name)
        shutil.copy(project.store / "format.json", STORE)


if __name__ == "__main__":
    main()
