"""Validation shared by the configuration and by everything that takes options from it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from rag_eval_pipeline.errors import ConfigError, suggest


class Options(BaseModel):
    """A block of the configuration. An unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        protected_namespaces=(),
    )

    def stated(self, leaving_out: set[str] | None = None) -> dict[str, Any]:
        """What differs from the defaults, as JSON. A function given to `evaluate` is its name."""
        return self.model_dump(
            mode="json",
            exclude=leaving_out,
            exclude_defaults=True,
            fallback=lambda value: getattr(value, "__qualname__", type(value).__name__),
        )

    @model_validator(mode="wrap")
    @classmethod
    def _name_unknown_keys(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        if isinstance(given, Mapping):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            unknown = [str(key) for key in given if key not in known]
            if unknown:
                raise ValueError(
                    " ".join(f"unknown key '{key}'. {suggest(key, known)}" for key in unknown)
                )
        return validate(given)


OptionsT = TypeVar("OptionsT", bound=BaseModel)


def parse_options(model: type[OptionsT], given: object, where: str) -> OptionsT:
    """Validate `given`; `where` is its dotted place in the configuration, for the message."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problems = list(_problems(error, where))
        listed = "".join(f"\n  {problem}" for problem in problems)
        # The validation error repeats the input, which may hold a secret written by mistake.
        raise ConfigError(
            f"The configuration is not valid:{listed}", "Correct it and run again."
        ) from None


def _problems(error: ValidationError, where: str) -> Iterator[str]:
    for problem in error.errors():
        place = ".".join(part for part in (where, *map(str, problem["loc"])) if part)
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "model_type":
            message = "should be a mapping of keys to values"
        elif problem["type"] == "missing":
            message = "is required"
        yield f"{place}: {message}" if place else message


def over(preset: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Values on top of others, such as a preset's. Mappings are merged at every depth."""
    merged = dict(preset)
    for key, value in given.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = over(merged[key], value) if both else value
    return merged
