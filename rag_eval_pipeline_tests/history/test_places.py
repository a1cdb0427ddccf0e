import pytest

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.git import Commit, Repository
from rag_eval_pipeline.history.reading import History
from rag_eval_pipeline.store.ledger import Ledger
from rag_eval_pipeline_tests.support.in_memory import MemoryStore

CONFIG = Config(suites={"a": {"cases": "c", "target": {}}})


@pytest.fixture
def nearest(repository):
    def find(sha, dirty=False):
        history = History(CONFIG, Repository.find(repository.root), Ledger(MemoryStore(), "a"), id)
        place = history.bearings(Commit(sha, dirty)).place
        return place.role, place.start

    return find


def test_merges_in_either_direction(repository, nearest):
    fork = repository.commit(message="fork")
    repository.git("switch", "-q", "-c", "feature")
    work = [repository.commit(message=f"work {n}") for n in range(2)]
    repository.git("switch", "-q", "main")
    tip = repository.commit(message="tip")
    assert (nearest(fork), nearest(tip), nearest(work[1])) == (
        ("main", None),
        ("main", fork),
        ("branch", fork),
    )
    assert nearest(tip, dirty=True) == ("branch", tip)

    repository.git("switch", "-q", "feature")
    repository.git("merge", "-q", "-m", "Catch up with main", "main")
    assert nearest(repository.git("rev-parse", "HEAD")) == ("branch", tip)

    repository.git("switch", "-q", "main")
    repository.git("merge", "-q", "--no-ff", "-m", "Land", "feature")
    assert nearest(repository.git("rev-parse", "HEAD")) == ("main", tip)
    assert nearest(work[1]) == ("branch", fork)


def test_master_is_found_and_ci_variables_stand_in_for_a_missing_branch(
    repository, nearest, monkeypatch
):
    first, second = repository.commit(message="1"), repository.commit(message="2")
    repository.git("branch", "-m", "master")
    assert nearest(second) == ("main", first)
    repository.git("branch", "-m", "elsewhere")
    assert nearest(second) == ("branch", None)
    monkeypatch.setenv("CI_COMMIT_SHA", second)
    monkeypatch.setenv("CI_COMMIT_BRANCH", "main")
    assert nearest(second) == ("main", first)
