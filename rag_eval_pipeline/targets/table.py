"""The table of target types."""

from rag_eval_pipeline.libraries import PluginTable

TARGETS = PluginTable(
    "target type",
    "rag_eval_pipeline.targets",
    {
        "reference": "rag_eval_pipeline.targets.reference.target:ReferenceTarget",
        "file": "rag_eval_pipeline.targets.file:FileTarget",
        "http": "rag_eval_pipeline.targets.http:HttpTarget",
        "mcp": "rag_eval_pipeline.targets.mcp.target:McpTarget",
        "python": "rag_eval_pipeline.targets.python.target:PythonTarget",
    },
)
