"""The workers' settings. dagster_celery.app imports this module from PYTHONPATH, by its name."""

import logging
import os
import threading
import time

from celery.signals import task_prerun

broker_url = result_backend = os.environ["DAGSTER_REDIS_URL"]
worker_concurrency = 1
# A process for each run: it reads the configuration afresh, and gives its memory back.
worker_max_tasks_per_child = 1
# Loaded once, before those processes are forked.
imports = ["rag_eval_pipeline.defs", "rag_eval_pipeline.store.s3", "dagster_postgres", "pandas"]
# A run that waits in a busy worker would be lost with it.
worker_disable_prefetch = True
worker_prefetch_multiplier = 1
worker_redirect_stdouts = False
# Celery reports a task as started long after its machine has died. So the state expires unless
# the run renews it, and Dagster's run monitoring takes a missing state for a lost run.
result_expires = int(os.environ.get("RAG_EVAL_WORKER_LOST_SECONDS", "180"))


@task_prerun.connect
def _keep_renewing(task, task_id, **_):
    def renew():
        while True:
            time.sleep(result_expires / 10)
            try:
                task.backend.expire(task.backend.get_key_for_task(task_id), result_expires)
            except Exception as error:
                logging.warning("Could not tell Redis that the run is alive: %s", error)

    threading.Thread(target=renew, daemon=True).start()


@task_prerun.connect
def _fetch_branches(**_):
    """The sensor fetches only into the clone on its own machine."""
    from rag_eval_pipeline.defs import fetch_watched_branches

    for remark in fetch_watched_branches():
        logging.warning(remark)
