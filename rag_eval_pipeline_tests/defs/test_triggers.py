import shutil
from unittest import mock

import dagster as dg
import pytest

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.defs import build_definitions
from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.repositories import ScratchRepository


class Sensor:
    def __init__(self, project, instance):
        self.project = project
        self.instance = instance
        self.cursor = None

    def definitions(self):
        return build_definitions(load_config(self.project.root))

    def tick(self):
        definitions = self.definitions()
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=definitions)
        self.result = definitions.resolve_sensor_def("new_commits").evaluate_tick(context)
        self.cursor = self.result.cursor
        return [request.partition_key for request in self.result.run_requests]


@pytest.fixture(scope="module")
def instance():
    with dg.instance_for_test() as opened:
        yield opened


@pytest.fixture
def sensor(project, instance):
    instance.wipe()
    return Sensor(project, instance)


def test_the_first_tick_takes_the_tip_and_a_burst_is_capped(project, repository, sensor):
    project.configure({"sensor": {"max_commits": 3}})
    commits = [repository.commit(message=str(n)) for n in range(3)]
    assert sensor.tick() == commits[-1:]
    assert sensor.tick() == []
    burst = [repository.commit(message=str(n)) for n in range(6)]
    assert sensor.tick() == burst[-3:]
    assert sensor.tick() == []


def test_no_commit_is_launched_twice_until_the_configuration_changes(project, repository, sensor):
    project.configure({"branches": ["main", "release", "absent"]})
    first = repository.commit()
    repository.git("branch", "release")
    assert sensor.tick() == [first]
    first_key = sensor.result.run_requests[0].run_key
    second = repository.commit(message="second")
    assert sensor.tick() == [second]
    repository.git("reset", "--hard", first)
    assert sensor.tick() == []
    project.configure(min_grade=2)
    assert sensor.tick() == [first]
    assert sensor.result.run_requests[0].run_key != first_key


def test_a_commit_that_was_run_by_hand_is_not_launched(project, repository, sensor):
    repository.commit()
    project.configure()
    sensor.definitions().resolve_job_def("evaluate").execute_in_process(instance=sensor.instance)
    assert sensor.tick() == []


def test_it_fetches_and_survives_a_force_push_and_a_lost_remote(project, tmp_path, sensor):
    origin = ScratchRepository(tmp_path / "origin")
    base = origin.commit()
    clone = ScratchRepository(project.root, clone_of=origin.root)
    project.configure()
    pushed = origin.commit(message="pushed")
    assert sensor.tick() == [pushed]
    origin.git("reset", "--hard", base)
    rewritten = [origin.commit(message=f"rewritten {n}") for n in range(2)]
    assert sensor.tick() == rewritten

    origin.git("commit", "--amend", "--allow-empty", "-m", "amended")
    clone.git("fetch", "-q")
    clone.git("reflog", "expire", "--expire=now", "--all")
    clone.git("gc", "-q", "--prune=now")
    assert sensor.tick() == [origin.git("rev-parse", "HEAD")]

    shutil.rmtree(origin.root)
    assert sensor.tick() == []
    assert "Could not fetch main" in sensor.result.skip_message
    assert clone.git("rev-parse", "HEAD") == base


def test_commits_outside_a_suites_paths_are_skipped_but_a_capped_change_is_not(
    project, repository, sensor
):
    project.configure({"sensor": {"max_commits": 2}}, paths=["src", "prompts/*.txt"])
    repository.commit()
    sensor.tick()
    repository.commit({"docs/readme.md": "x"})
    assert sensor.tick() == []
    assert "none of its paths changed" in sensor.result.skip_message
    repository.commit({"src/deep/search.py": "x"})
    later = [repository.commit({"docs/readme.md": str(n)}) for n in range(2)]
    assert sensor.tick() == later[:1]
    prompt = repository.commit({"prompts/a.txt": "x"})
    assert sensor.tick() == [prompt]


def test_a_target_that_cannot_be_launched_is_evaluated_only_at_the_tip(project, repository, sensor):
    live = {"cases": "cases.jsonl", "target": {"type": "http", "url": "http://127.0.0.1:1/query"}}
    built_in = {"corpus": "corpus.jsonl", "cases": "cases.jsonl", "target": {"type": "reference"}}
    project.configure({"suites": {"live": live, "built-in": built_in}})
    repository.commit()
    sensor.tick()
    burst = [repository.commit(message=str(n)) for n in range(2)]
    assert sensor.tick() == burst
    older, tip = sensor.result.run_requests
    assert {key.path[0] for key in older.asset_selection} == {"built-in"}
    assert tip.asset_selection is None

    job = sensor.definitions().resolve_job_def("evaluate")
    instance, tags = dg.DagsterInstance.ephemeral(), {"rag-eval/branch": "main"}
    instance.add_dynamic_partitions("commits", burst)
    with pytest.raises(dg.Failure, match="no longer the tip"):
        job.execute_in_process(instance=instance, partition_key=burst[0], tags=tags)


def test_the_nightly_schedule_is_off_and_takes_the_tip_of_that_night(project, repository, sensor):
    repository.commit()
    project.configure()
    definitions = sensor.definitions()
    schedule = definitions.resolve_schedule_def("nightly")
    assert schedule.default_status == dg.DefaultScheduleStatus.STOPPED
    tip = repository.commit(message="later")
    loaded = definitions.get_repository_def()
    context = dg.build_schedule_context(sensor.instance, repository_def=loaded)
    (request,) = schedule.evaluate_tick(context).run_requests
    assert request.tags["dagster/partition"] == tip


def launch(sensor):
    """Run what the last tick asked for."""
    job = sensor.definitions().resolve_job_def("evaluate")
    for request in sensor.result.run_requests:
        sensor.instance.add_dynamic_partitions("commits", [request.partition_key])
        job.execute_in_process(
            instance=sensor.instance,
            partition_key=request.partition_key,
            tags=request.tags,
            raise_on_error=False,
        )
    return [request.run_key for request in sensor.result.run_requests]


def test_an_error_is_retried_a_few_times_and_a_failed_gate_never(project, repository, sensor):
    history = History(project, repository, gates=[{"metric": "Hit@1", "min": 1}])
    broken, keys = history.commit(failing=[0]), []
    for _ in range(3):
        assert sensor.tick() == [broken]
        keys += launch(sensor)
    assert (sensor.tick(), len(set(keys))) == ([], 3)
    assert "could not be evaluated in 3 tries" in sensor.result.skip_message
    failing = history.commit(broken=[0])
    assert sensor.tick() == [failing]
    launch(sensor)
    assert sensor.tick() == []


def test_a_lost_run_is_left_to_dagster_until_its_retries_are_spent(project, repository):
    sha = History(project, repository).commit()
    retries = {"run_retries": {"enabled": True, "max_retries": 1}}
    with dg.instance_for_test(retries) as instance:
        sensor = Sensor(project, instance)
        assert sensor.tick() == [sha]
        job = sensor.definitions().resolve_job_def("evaluate")
        tags = {**job.run_tags, **sensor.result.run_requests[0].tags}
        lost = instance.create_run_for_job(job, tags=tags)
        instance.report_run_failed(lost)
        assert sensor.tick() == []
        assert Sensor(project, instance).tick() == []

        # What Dagster's daemon does a moment later.
        parent = {"root_run_id": lost.run_id, "parent_run_id": lost.run_id}
        tags |= {f"dagster/{name}": value for name, value in parent.items()}
        retry = instance.create_run_for_job(job, tags=tags, **parent)
        instance.add_run_tags(lost.run_id, {"dagster/auto_retry_run_id": retry.run_id})
        assert sensor.tick() == []
        instance.report_run_failed(retry)
        assert sensor.tick() == [sha]


def test_a_failed_run_is_left_alone_until_dagster_has_said_whether_it_retries(project, repository):
    sha = History(project, repository).commit()
    with dg.instance_for_test({"run_retries": {"enabled": True, "max_retries": 1}}) as instance:
        sensor = Sensor(project, instance)
        assert sensor.tick() == [sha]
        job = sensor.definitions().resolve_job_def("evaluate")
        tags = {**job.run_tags, **sensor.result.run_requests[0].tags}
        lost = instance.create_run_for_job(job, tags=tags)
        with mock.patch.object(instance, "add_run_tags"):
            instance.report_run_failed(lost)
        assert sensor.tick() == []
        with mock.patch("rag_eval_pipeline.defs.triggers._LONGEST_TAGGING_S", 0):
            assert sensor.tick() == [sha]


def test_a_commit_that_ci_has_evaluated_is_not_asked_again(project, repository, sensor):
    history = History(project, repository)
    sha, _ = history.evaluate()
    assert sensor.tick() == []
    history.configure(k=5)
    assert sensor.tick() == [sha]
