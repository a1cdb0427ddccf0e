"""Keeps one comment on a GitHub pull request up to date with a run's summaries.

python -m rag_eval_pipeline.cli.ci_comment FOLDER --pull-request N --head SHA
"""

import itertools
import os
from pathlib import Path

import click
import httpx2
import msgspec

from rag_eval_pipeline.cli.ci_artifacts import read_result
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.reports.markdown import escape

# GitHub refuses a comment of more than 65,536 characters. The last lines take the difference.
_LONGEST, _LONGEST_LIST = 61_000, 3000
_PAGE = 100
_ERROR_SHOWN = 1500


class _Author(msgspec.Struct):
    type: str = ""


class _Head(msgspec.Struct):
    sha: str


class _PullRequest(msgspec.Struct):
    head: _Head | None = None


class _Comment(msgspec.Struct):
    id: int
    body: str = ""
    user: _Author | None = None

    def is_ours(self, mark: str) -> bool:
        """A person may have pasted the mark, and their comment is not ours to replace."""
        return self.body.startswith(mark) and not (self.user and self.user.type == "User")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--pull-request", type=int, required=True, help="Its number.")
@click.option("--head", help="The commit that was pushed. A newer push keeps its own comment.")
@click.option("--name", default="rag-eval", help="The pipeline. Each has its own comment.")
def ci_comment(folder: Path, pull_request: int, head: str | None, name: str) -> None:
    """Post the summaries in FOLDER, as ci_artifacts left them. A failure here fails no job.

    It reads GH_TOKEN, and the variables that GitHub Actions sets.
    """
    variable = os.environ.get
    repository = variable("GITHUB_REPOSITORY")
    run = f"{variable('GITHUB_SERVER_URL')}/{repository}/actions/runs/{variable('GITHUB_RUN_ID')}"
    headers = {"Authorization": f"Bearer {variable('GH_TOKEN')}"}
    headers["Accept"] = "application/vnd.github+json"
    address = f"{variable('GITHUB_API_URL')}/repos/{repository}"
    try:
        with httpx2.Client(base_url=address, headers=headers, timeout=30) as api:
            if head and _has_moved_on(api, pull_request, head):
                click.echo("::notice::No comment was posted: the pull request has a newer commit.")
            else:
                _post(api, pull_request, f"<!-- {name} -->", comment_text(folder, run))
    except (httpx2.HTTPError, msgspec.MsgspecError) as error:
        status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else None
        level, why = "warning", f"GitHub answered {status}" if status else type(error).__name__
        if status == 403:
            level, why = "notice", "this job's token is read-only, as it is for a fork"
        click.echo(f"::{level}::No comment was posted: {why}. The summary is on the run's page.")


def comment_text(folder: Path, run: str) -> str:
    """A run that left no summary still gets a text, so that an earlier "pass" does not stay."""
    try:
        result = read_result(folder / "result.json")
    except RagEvalError:
        return f"# rag-eval: error\n\nThe run did not finish. See [its log]({run})."
    blocks = [f"> **Error:** {escape(error, _ERROR_SHOWN)}" for error in result.errors[:10]]
    if len(result.suites) != 1:
        blocks.insert(0, f"# rag-eval: {result.verdict}")
    left_out = []
    for name, suite in sorted(result.suites.items(), key=lambda item: item[1].verdict == "pass"):
        path = folder / Path(name).name / "summary.md"
        text = path.read_text(encoding="utf-8").strip() if path.is_file() else ""
        if text and sum(map(len, blocks)) + len(text) < _LONGEST:
            blocks.append(text)
        else:
            left_out.append(f"{escape(name)}: {suite.verdict}")
    if left_out:
        blocks.append(f"Not shown here: {', '.join(left_out)}"[:_LONGEST_LIST] + ".")
    return "\n\n".join([*blocks, f"[The run and its full reports]({run})"])


def _has_moved_on(api: httpx2.Client, pull_request: int, head: str) -> bool:
    reply = api.get(f"pulls/{pull_request}")
    now = msgspec.json.decode(reply.content, type=_PullRequest).head if reply.is_success else None
    return now is not None and now.sha != head


def _post(api: httpx2.Client, pull_request: int, mark: str, text: str) -> None:
    body = {"body": f"{mark}\n{text}"}
    comments = f"issues/{pull_request}/comments"
    for page in itertools.count(1):
        reply = api.get(comments, params={"per_page": _PAGE, "page": page}).raise_for_status()
        listed = msgspec.json.decode(reply.content, type=list[_Comment])
        if ours := next((comment for comment in listed if comment.is_ours(mark)), None):
            api.patch(f"issues/comments/{ours.id}", json=body).raise_for_status()
            return
        if len(listed) < _PAGE:
            break
    api.post(comments, json=body).raise_for_status()


if __name__ == "__main__":
    ci_comment()
