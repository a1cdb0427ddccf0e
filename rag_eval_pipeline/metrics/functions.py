"""A metric that is a plain function of a case and a reply."""

import asyncio
import inspect
import math
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Self

from pydantic import WithJsonSchema, model_validator

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import ConfigError, printable, suggest
from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.metrics.base import (
    Layer,
    Measurement,
    Metric,
    MetricOptions,
    ScoringContext,
    Trial,
)
from rag_eval_pipeline.records import digest

_RETURNS = "a number, True, False or None, alone or with a reason as (value, reason)"


class FunctionOptions(MetricOptions):
    function: Annotated[str | Callable[..., Any], WithJsonSchema({"type": "string"})]
    """`file.py:name` or `module:name`. It is called with a case and a reply."""
    range: tuple[float, float | None] | None = None
    """The lowest and highest value. A value outside it is an error. Null leaves the top open."""
    higher_is_better: bool = True
    layer: Layer = "answer"
    """With `retrieval`, no reference answers are written or extracted for it."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if isinstance(self.function, str) and not all(self.function.rpartition(":")):
            raise ValueError("'function' should read file.py:name or module:name")
        if self.range and self.range[1] is not None and self.range[0] >= self.range[1]:
            raise ValueError("'range' should be the lowest value and then the highest")
        return self


class FunctionMetric(Metric[FunctionOptions]):
    """What `function(case, reply)` returns. If it raises, that case is an error.

    Without a threshold, a case passes from the middle of the range. Without a range too, only
    False and 0 fail, and only where higher is better.
    """

    options_type = FunctionOptions
    family = "own"

    def __init__(self, name: str, options: FunctionOptions, depth: int | None = None) -> None:
        super().__init__(name, options, depth)
        self.layer, self.higher_is_better = options.layer, options.higher_is_better
        self.lowest, self.highest = options.range or (-math.inf, None)
        self.default_threshold = None if self.highest is None else (self.lowest + self.highest) / 2

    def passes(self, value: float) -> bool:
        if self.threshold is None and self.higher_is_better:
            return value != 0
        return super().passes(value)

    def check(self) -> None:
        try:
            inspect.signature(self._function).bind("case", "reply")
        except (TypeError, ValueError):
            raise ConfigError(
                f"The function of the metric '{self.name}' cannot be called with two arguments.",
                f"Write it as def {self.name}(case, reply), returning {_RETURNS}.",
            ) from None

    def settings(self) -> dict[str, Any]:
        """A committed baseline's scores stand only as long as the function's own text does."""
        try:
            text = inspect.getsource(self._function)
        except (OSError, TypeError):
            text = type(self._function).__qualname__
        return {"source": digest(text.split())[:12]}

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        function, runner = self._function, asyncio.Runner(loop_factory=asyncio.new_event_loop)
        found = []
        # Coroutines get a thread of their own, since the caller may be inside a running loop.
        # Standard output is for the run's JSON.
        with ThreadPoolExecutor(1) as loop_thread, redirect_stdout(sys.stderr):
            for trial in trials:
                try:
                    result = function(trial.case, trial.reply)
                    if inspect.iscoroutine(result):
                        result = loop_thread.submit(runner.run, result).result()
                    found.append(self._measurement(result))
                except (Exception, SystemExit) as error:
                    said = _shown(f"{self.name} raised {type(error).__name__}: {error}")
                    found.append(Measurement.error(said))
            loop_thread.submit(runner.close).result()
        return found

    def _measurement(self, result: Any) -> Measurement:
        value, reason = result, None
        if isinstance(result, tuple) and len(result) == 2:
            value, reason = result
        elif isinstance(result, Mapping) and result.keys() & {"value", "score"}:
            value, reason = result.get("value", result.get("score")), result.get("reason")
        note = _shown("" if reason is None else str(reason))
        if value is None:
            return Measurement.not_applicable(note or "the function returned None")
        # NumPy's truth values and Decimal are no `Real`, but they convert.
        if not isinstance(value, numbers.Real) and not hasattr(value, "__float__"):
            return Measurement.error(
                _shown(f"{self.name} returned {excerpt(result)}, and should return {_RETURNS}")
            )
        number, top = float(value), math.inf if self.highest is None else self.highest
        if number < self.lowest or number > top:
            return Measurement.error(
                f"{self.name} returned {number:g}, outside its range of {self.lowest:g} to {top:g}"
            )
        return Measurement(number, note=note)

    @cached_property
    def _function(self) -> Callable[..., Any]:
        if callable(given := self.options.function):
            return given
        place, _, name = given.rpartition(":")
        try:
            module = _load(place, self.folder)
        except (Exception, SystemExit) as error:
            raise ConfigError(
                _shown(f"The metric '{self.name}' cannot load {place}: {error!r}."),
                "The path is relative to the configuration, and the file must run by itself.",
            ) from None
        function: Callable[..., Any] | None = getattr(module, name, None)
        if not callable(function):
            known = [key for key, value in vars(module).items() if callable(value)]
            raise ConfigError(f"{place} has no function '{name}'.", suggest(name, known))
        return function


def _load(place: str, folder: Path) -> ModuleType:
    """A file is run afresh and can import its neighbours. No bytecode dirties the work tree."""
    path = (folder / Path(place).expanduser()).absolute() if place.endswith(".py") else None
    home, wrote_none = str(path.parent if path else folder.absolute()), sys.dont_write_bytecode
    sys.path.insert(0, home)
    sys.dont_write_bytecode = True
    try:
        with redirect_stdout(sys.stderr):
            if path is None:
                return import_module(place)
            module = ModuleType(f"rag_eval_metric_{digest(str(path))[:12]}")
            module.__file__ = str(path)
            sys.modules[module.__name__] = module
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
            return module
    finally:
        sys.dont_write_bytecode = wrote_none
        sys.path.remove(home)


def _shown(text: str) -> str:
    return redact(printable(text))[:1000]
