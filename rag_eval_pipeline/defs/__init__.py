"""Dagster definitions: the only package that imports dagster."""

from rag_eval_pipeline.defs.build import build_definitions
from rag_eval_pipeline.defs.triggers import fetch_watched_branches

__all__ = ["build_definitions", "fetch_watched_branches"]
