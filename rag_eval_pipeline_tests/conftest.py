import os
import signal

import pytest

pytest.register_assert_rewrite("rag_eval_pipeline_tests.support")

from rag_eval_pipeline import credentials  # noqa: E402
from rag_eval_pipeline_tests.support.projects import Project  # noqa: E402
from rag_eval_pipeline_tests.support.repositories import ScratchRepository  # noqa: E402
from rag_eval_pipeline_tests.support.servers import free_port  # noqa: E402

# A shell's background job ignores SIGINT, and Dagster then ignores SIGTERM too. The processes that
# tests start would inherit that, and could not be stopped.
signal.signal(signal.SIGINT, signal.default_int_handler)

_INHERITED = ("RAG_EVAL_", "AWS_", "DAGSTER_", "GITHUB_", "GITLAB_", "CI_", "OLLAMA_")


@pytest.fixture(autouse=True, scope="session")
def isolated_environment(tmp_path_factory):
    """No test, or process that it starts, sees the developer's settings or the cloud."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            inherited = name.startswith(_INHERITED) or name in ("CI", "COMMIT_SHA")
            if inherited and not name.startswith("RAG_EVAL_TESTS_"):
                patch.delenv(name)
        patch.setenv("RAG_EVAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        # Nothing listens there, so no test finds a developer's own Ollama.
        patch.setenv("OLLAMA_HOST", f"http://127.0.0.1:{free_port()}")
        patch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path_factory.getbasetemp()))
        yield


@pytest.fixture(autouse=True)
def no_secrets_yet(monkeypatch):
    """A process remembers its secrets, and one test's would be struck out of another's replies."""
    for name in ("_everywhere", "_in_logs"):
        monkeypatch.setattr(credentials, name, credentials._Secrets())
    monkeypatch.setattr(credentials, "_plain_variables", set())


@pytest.fixture
def repository(tmp_path):
    return ScratchRepository(tmp_path / "system")


@pytest.fixture
def project(tmp_path):
    """A project in the folder that `repository`, where a test uses it, makes a git repository."""
    return Project(tmp_path / "system")


@pytest.fixture
def s3():
    from rag_eval_pipeline_tests.support.s3_server import S3Server

    server = S3Server()
    yield server
    server.stop()


@pytest.fixture
def deployed(project, repository):
    from rag_eval_pipeline_tests.support.deployed import Deployed
    from rag_eval_pipeline_tests.support.rag_service import RagService

    with RagService(None) as service:
        yield Deployed(project, repository, service)
