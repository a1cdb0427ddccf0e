"""How long the target took."""

from collections.abc import Sequence

from rag_eval_pipeline.metrics.base import (
    Measurement,
    Metric,
    MetricOptions,
    ScoringContext,
    Trial,
)


class Latency(Metric[MetricOptions]):
    """Milliseconds of the try that succeeded, as the caller saw them."""

    # Like ranking, it needs no model and no reference answer.
    layer = "retrieval"
    family = "speed"
    default_threshold: float | None = 5000.0
    highest = None
    higher_is_better = False
    advisory = True
    untimed = "the reply was not timed"

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        # Each of the two metrics has the name of a trial's field.
        times = (getattr(trial, self.name) for trial in trials)
        return [
            Measurement.not_applicable(self.untimed) if time is None else Measurement(time)
            for time in times
        ]


class FirstToken(Latency):
    """Milliseconds until the first word of a streamed answer."""

    default_threshold = None
    untimed = "the answer did not come as a stream of pieces"
