"""The models of one command, which share their recordings and one budget."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rag_eval_pipeline.credentials.striking import protect_inherited, protect_variable
from rag_eval_pipeline.credentials.withheld import keep_withheld
from rag_eval_pipeline.llm.calling import Budget
from rag_eval_pipeline.llm.model import LanguageModel
from rag_eval_pipeline.llm.prompts import load_prompts
from rag_eval_pipeline.llm.provider import Provider
from rag_eval_pipeline.llm.recordings import FolderRecordings, Recordings, StoreRecordings
from rag_eval_pipeline.progress import SILENT, Progress
from rag_eval_pipeline.store.base import Store


class ModelPool:
    def __init__(
        self, folder: Path, store: Callable[[], Store], progress: Progress = SILENT
    ) -> None:
        """Paths in a model's options are relative to `folder`."""
        self._folder = folder
        self._store = store
        self._progress = progress
        self._budget = Budget()
        self._recordings: dict[Path | None, Recordings] = {}
        self._models: list[LanguageModel] = []

    def open(self, provider: Provider[Any], where: str) -> LanguageModel:
        # The providers' clients read variables that no option names.
        protect_inherited()
        for variable in (provider.address_variable, provider.variables.get("base_url", "")):
            protect_variable(variable, os.environ.get(variable, ""))
        options = provider.options
        prompts = load_prompts(options.prompts, self._folder, where)
        named = options.recordings
        path = (self._folder / Path(named).expanduser()).resolve() if named else None
        if path not in self._recordings:
            kept = FolderRecordings(path) if path else StoreRecordings(self._store())
            self._recordings[path] = kept
        model = LanguageModel(
            provider, prompts, self._recordings[path], self._budget, self._progress
        )
        self._models.append(model)
        return model

    def close(self) -> None:
        for model in self._models:
            model.close()
        if self._models:
            keep_withheld(lambda key, content: self._store().put(key, content))
