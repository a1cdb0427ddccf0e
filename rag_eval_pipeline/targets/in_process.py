"""A Python callable of the calling process, for `evaluate()`. Closures and mocks work too."""

import asyncio
import inspect
import json
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from rag_eval_pipeline.options import Options
from rag_eval_pipeline.records import Document, Outcome, Reply, Request
from rag_eval_pipeline.targets.base import Deliver, Preparation, Target
from rag_eval_pipeline.targets.python.worker import as_data, parameters_of
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping
from rag_eval_pipeline.targets.reply_reader import ReplyReader
from rag_eval_pipeline.targets.templates import (
    Filling,
    earlier_requests,
    keywords_for,
    placeholders_of,
)


class InProcessOptions(Options):
    function: Callable[..., Any]


class InProcessTarget(Target[InProcessOptions]):
    """Calls one at a time, and never retries: a test should see what its function did."""

    options_type = InProcessOptions

    @classmethod
    def follows_commit(cls, options: InProcessOptions) -> bool:
        return False

    def settings(self) -> dict[str, Any]:
        return self.options.stated()

    def prepare(self, documents: Iterable[Document] | None) -> Preparation:
        return Preparation(from_work_tree=True)

    def ask(self, requests: Sequence[Request], deliver: Deliver) -> None:
        required = parameters_of(self.options.function)
        reader = ReplyReader(ReplyMapping())
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        # Coroutines get a thread of their own, since the caller may be inside a running loop.
        with ThreadPoolExecutor(1) as loop_thread:
            for request in requests:
                filling = Filling(request, self.context.k)
                try:
                    for turn in (*earlier_requests(request, placeholders_of(required)), request):
                        started = time.perf_counter()
                        keywords = keywords_for(replace(filling, request=turn), required)
                        result = self.options.function(turn.question, **keywords)
                        if inspect.iscoroutine(result):
                            result = loop_thread.submit(runner.run, result).result()
                    latency_ms = (time.perf_counter() - started) * 1000
                    outcome = Outcome(request, _as_reply(result, reader), latency_ms=latency_ms)
                except Exception as error:
                    outcome = Outcome(request, error=f"{type(error).__name__}: {error}")
                deliver(outcome)
            loop_thread.submit(runner.close).result()


def _as_reply(result: Any, reader: ReplyReader) -> Reply:
    if isinstance(result, Reply):
        return result
    plain = json.loads(json.dumps(result, default=as_data, skipkeys=True))
    return Reply(answer=plain) if isinstance(plain, str) else reader.read(plain, "The result")
