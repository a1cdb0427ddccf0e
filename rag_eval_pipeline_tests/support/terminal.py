"""Errors as a terminal shows them, with what a server said in place of its pointer."""

import re
from contextlib import contextmanager

import pytest

from rag_eval_pipeline.credentials.withheld import reveal


def shown(error):
    return reveal(str(error))


@contextmanager
def raises_showing(kind, match):
    with pytest.raises(kind) as raised:
        yield raised
    assert re.search(match, shown(raised.value)), shown(raised.value)
