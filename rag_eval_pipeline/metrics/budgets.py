"""What a reply cost the target: time, tokens and money. A judge's own calls are not counted."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from rag_eval_pipeline.inputs.problems import Unreadable, excerpt
from rag_eval_pipeline.metrics.base import (
    Measurement,
    Metric,
    MetricOptions,
    OptionsT,
    ScoringContext,
    Trial,
)
from rag_eval_pipeline.records import Reply


class ReplyTime(Metric[MetricOptions]):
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


class FirstToken(ReplyTime):
    """Milliseconds until the first word of a streamed answer."""

    default_threshold = None
    untimed = "the answer did not come as a stream of pieces"


class Spending(Metric[OptionsT]):
    """Lower is better. No case fails on it unless the options give a threshold."""

    # Like latency, it needs no model and no reference answer.
    layer = "retrieval"
    family = "cost"
    default_threshold = None
    highest = None
    higher_is_better = False
    remedy = "give its path under the target's 'reply'"

    @abstractmethod
    def spent(self, reply: Reply) -> float | None:
        """None where the reply does not say."""

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        found = [self._measure(trial.reply) for trial in trials]
        if unknown := sum(measurement.status == "not_applicable" for measurement in found):
            share = f"{unknown:,} of {len(trials):,} replies"
            context.warn(self.name, f"{share} do not tell it, and are left out; {self.remedy}.")
        return found

    def _measure(self, reply: Reply) -> Measurement:
        try:
            amount = self.spent(reply)
        except Unreadable as error:
            return Measurement.error(str(error))
        if amount is None:
            return Measurement.not_applicable(f"the reply does not tell its {self.name}")
        return Measurement(amount)


class Tokens(Spending[MetricOptions]):
    """`input_tokens` or `output_tokens`, as the reply reports them."""

    def spent(self, reply: Reply) -> float | None:
        return _reported(reply, self.name)


class CostOptions(MetricOptions):
    input_per_million: float | None = Field(None, ge=0)
    """The price of a million input tokens."""
    output_per_million: float | None = Field(None, ge=0)
    """The price of a million output tokens."""

    @model_validator(mode="after")
    def _has_both_prices(self) -> Self:
        if (self.input_per_million is None) != (self.output_per_million is None):
            raise ValueError("give both 'input_per_million' and 'output_per_million'; 0 is free")
        return self


class Cost(Spending[CostOptions]):
    """The reply's tokens at the given prices; without either, the cost that the reply reports."""

    options_type = CostOptions
    remedy = "give the path of the cost under the target's 'reply', or of the tokens, with prices"

    def spent(self, reply: Reply) -> float | None:
        prices = (self.options.input_per_million, self.options.output_per_million)
        if None in prices:
            return _reported(reply, "cost")
        counts = (_reported(reply, "input_tokens"), _reported(reply, "output_tokens"))
        if any(p and n is None for p, n in zip(prices, counts, strict=True)):
            return _reported(reply, "cost")
        return sum((p or 0) * (n or 0) for p, n in zip(prices, counts, strict=True)) / 1e6


def _reported(reply: Reply, name: str) -> float | None:
    amount = reply.metadata.get(name)
    if amount is not None and not (isinstance(amount, int | float) and amount >= 0):
        raise Unreadable(f"its {name} is {excerpt(amount)}, which is not a plain number")
    return amount
