"""What workspace.yaml and `-m rag_eval_pipeline.definitions` load."""

import sys
from contextlib import nullcontext

from rag_eval_pipeline.collector import starting_up
from rag_eval_pipeline.errors import RagEvalError

# Otherwise this is a code server, or a team's own module.
_RUNS_ONCE = sys.argv[1:3] == ["job", "execute"] or sys.argv[1:2] == ["launch"]

with starting_up() if _RUNS_ONCE else nullcontext():
    from rag_eval_pipeline.config import load_config
    from rag_eval_pipeline.defs import build_definitions
    from rag_eval_pipeline.defs.verdicts import refuse_edited_gates
    from rag_eval_pipeline.stages.output import void_output

    try:
        defs = build_definitions(load_config())
        refuse_edited_gates(defs)
    except RagEvalError as error:
        # A code server shows the error in the UI; a CI log should get one message and no traceback.
        if not _RUNS_ONCE:
            raise
        void_output(str(error))
        sys.exit(f"Error: {error}")
