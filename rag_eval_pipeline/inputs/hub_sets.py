"""A source `hf:NAME`: opening it, and finding its documents, questions and judgments.

MTEB has the subsets `corpus`, `queries` and `qrels` or `default`, with a prefix such as `de-`
where there are several languages. BEIR has the first two in `BeIR/x`, and `BeIR/x-qrels` beside it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError, suggest
from rag_eval_pipeline.inputs.column_names import value_under
from rag_eval_pipeline.inputs.formats.rows import RawRow, id_text
from rag_eval_pipeline.inputs.golden.build import GoldenSet, build_cases
from rag_eval_pipeline.inputs.golden.judgments import (
    judged_cases,
    marking_own_documents,
    topics_from,
)
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.sources import (
    InputOptions,
    usual_beir_split,
)
from rag_eval_pipeline.inputs.text import check_readable
from rag_eval_pipeline.libraries import require

_TEST_SPLITS = ("test", "validation", "dev", "eval")
_CORPUS_SPLITS = ("corpus", "passages", "documents")
_QRELS = "-qrels"
_DOCUMENT = ("corpusid", "docid")


class HubDataset:
    """A Hugging Face dataset, from the Hub, its cache or a folder."""

    def __init__(self, name: str, revision: str | None, folder: Path, force: bool) -> None:
        require("hf", f"hf:{name}")
        import datasets

        self.name, self.is_local = name, (folder / name).is_dir()
        self._where = {"path": str(folder / name) if self.is_local else name, "revision": revision}
        self._mode = "force_redownload" if force else None
        with self._loading():
            self.subsets: list[str] = datasets.get_dataset_config_names(**self._where)
        if self.subsets == ["default"] and not self.is_local:
            # Offline, every dataset has only "default". The cache has a folder for each subset.
            owner, _, own = name.rpartition("/")
            cached = f"{owner}{'___' * bool(owner)}{datasets.naming.camelcase_to_snakecase(own)}"
            folders = Path(datasets.config.HF_DATASETS_CACHE).expanduser().glob(f"{cached}/*/*")
            self.subsets = sorted({path.parent.name for path in folders}) or self.subsets

    def load(self, subset: str | None, split: str | None, usual: Sequence[str]) -> Any:
        """The split that is named; else the first of the `usual` ones, or the only one."""
        import datasets

        with self._loading():
            if self.is_local:
                builder = datasets.load_dataset_builder(**self._where, name=subset)
                files = (Path(f) for split in builder.config.data_files.values() for f in split)
                for file in filter(Path.is_file, files):
                    check_readable(file)
            splits = datasets.load_dataset(**self._where, name=subset, download_mode=self._mode)
        fallback = next(iter(splits)) if len(splits) == 1 else usual[0]
        wanted = split or next((name for name in usual if name in splits), fallback)
        wanted = "validation" if wanted == "dev" and "dev" not in splits else wanted
        if wanted not in splits:
            raise InputError(
                f"hf:{self.name} has no split '{split or wanted}'.",
                f"Set `split`. {suggest(wanted, map(str, splits))}",
            )
        return splits[wanted]

    def rows(self, loaded: Any) -> Iterator[RawRow]:
        return (RawRow(f"hf:{self.name}, row {at}", values) for at, values in enumerate(loaded, 1))

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # datasets passes on the errors of many libraries
            raise InputError(
                f"hf:{self.name} cannot be loaded: {error.__cause__ or error}",
                "Check its name, `subset` and `revision`, and HF_TOKEN if it is private; "
                "or download its files and name those.",
            ) from None


class HubSet:
    """The documents, questions and judgments of a source `hf:NAME`."""

    def __init__(self, options: InputOptions, folder: Path, force_download: bool) -> None:
        self._options, self._folder, self._force = options, folder, force_download
        self._name = options.source.removeprefix("hf:").strip().rstrip("/")
        self._named = HubDataset(self._name, options.revision, folder, force_download)
        subset, subsets = options.subset or "", self._named.subsets
        language = subset.removesuffix(_QRELS).removesuffix("-corpus")
        self._prefix = f"{language}-" if f"{language}-queries" in subsets else ""

    @property
    def has_judgments(self) -> bool:
        return f"{self._prefix}queries" in self._named.subsets

    def documents(self) -> Iterator[RawRow]:
        """Can be called any number of times. The first call downloads."""
        return self._named.rows(self._corpus)

    def cases(self, problems: Problems) -> GoldenSet:
        """The cases, where the suite names this source as its golden set."""
        subset = self._options.subset
        is_judged = self.has_judgments and (self._prefix or subset in (None, "qrels", "default"))
        if is_judged or (self._name.endswith(_QRELS) and not subset and self._are_ids_only()):
            return self.judged(problems, has_corpus=False)
        self._refuse_unchosen_language()
        loaded = self._named.load(subset, self._options.split, _TEST_SPLITS)
        return build_cases(self._named.rows(loaded), self._options.columns, problems)

    def judged(self, problems: Problems, *, has_corpus: bool) -> GoldenSet:
        """The judged queries. A corpus that is not on this machine is not fetched for them."""
        texts, (judgments, subset) = self._texts, self._judgments()
        loaded = judgments.load(subset, self._options.split, self._usual_splits)
        queries = texts.load(f"{self._prefix}queries", None, ("queries", str(loaded.split)))
        lines = (
            (
                place,
                id_text(value_under(row, ("queryid", "qid"))),
                id_text(value_under(row, _DOCUMENT)),
                grade,
            )
            for place, row, _ in judgments.rows(loaded)
            for grade in [value_under(row, ("score", "relevance"))]
        )
        golden = judged_cases(lines, topics_from(texts.rows(queries), problems), problems)
        corpus = f"{self._prefix}corpus"
        at_hand = (
            texts is self._named and corpus in texts.subsets and (has_corpus or texts.is_local)
        )
        return marking_own_documents(golden, self._name, self.documents() if at_hand else ())

    @property
    def _usual_splits(self) -> tuple[str, ...]:
        return _TEST_SPLITS if usual_beir_split(self._name) == "test" else _TEST_SPLITS[1:]

    @cached_property
    def _corpus(self) -> Any:
        subset = self._options.subset
        if self._prefix or (not subset and "corpus" in self._named.subsets):
            subset = f"{self._prefix}corpus"
        self._refuse_unchosen_language()
        if not self.has_judgments:
            return self._named.load(subset, self._options.split, _CORPUS_SPLITS)
        # Beside judgments, `split` chooses among those, as it does in a BEIR folder.
        usual = (*_CORPUS_SPLITS, self._options.split or "", *self._usual_splits)
        return self._named.load(subset, None, usual)

    @cached_property
    def _texts(self) -> HubDataset:
        return self._named if self.has_judgments else self._beside(self._name.removesuffix(_QRELS))

    def _judgments(self) -> tuple[HubDataset, str | None]:
        if not self.has_judgments:
            return self._named, None
        for subset in (f"{self._prefix}qrels", "default"):
            if subset in self._named.subsets:
                return self._named, subset
        return self._beside(self._name + _QRELS), None

    def _beside(self, name: str) -> HubDataset:
        """`revision` belongs to the named dataset alone."""
        return HubDataset(name, None, self._folder, self._force)

    def _are_ids_only(self) -> bool:
        loaded = self._named.load(None, self._options.split, self._usual_splits)
        return set(loaded.column_names) == {"query-id", "corpus-id", "score"}

    def _refuse_unchosen_language(self) -> None:
        listed = self._named.subsets
        languages = [name.removesuffix("-queries") for name in listed if name.endswith("-queries")]
        if languages and not self._prefix and (self._options.subset or "default") not in listed:
            raise InputError(
                f"hf:{self._name} holds several sets.",
                f"Set `subset` (--subset). {suggest(self._options.subset or '', languages)}",
            )
