"""Test doubles for users' own suites. None needs a model, a key or a server."""

from collections.abc import Mapping

from rag_eval_pipeline.llm.chat import ChatRequest
from rag_eval_pipeline.llm.scripted import ScriptedChat, ScriptedOptions, ScriptedReply
from rag_eval_pipeline.models.encoders import HashingEmbedder
from rag_eval_pipeline.targets.reference.options import ReferenceOptions
from rag_eval_pipeline.targets.reference.reader import Reader
from rag_eval_pipeline.targets.reference.retriever import Retriever

__all__ = ["HashingEmbedder", "Reader", "ReferenceOptions", "Retriever", "ScriptedChatModel"]


class ScriptedChatModel:
    """Answers with the first reply whose key is in the prompt; any other prompt raises."""

    def __init__(self, replies: Mapping[str, str]) -> None:
        rules = [ScriptedReply(when=when, reply=reply) for when, reply in replies.items()]
        self._provider = ScriptedChat(ScriptedOptions.model_validate({"replies": rules}))

    def __call__(self, prompt: str) -> str:
        return self._provider.complete(ChatRequest("chat", (("user", prompt),))).text

    @property
    def prompts(self) -> list[str]:
        """What it was asked, in order."""
        return [request.messages[0][1] for request in self._provider.requests]
