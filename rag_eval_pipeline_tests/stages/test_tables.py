import math

import pyarrow as pa
import pytest

from rag_eval_pipeline.stages.results import _table

COLUMNS = {
    "text": (pa.string(), ["", None, "é𝄞\0", "tea"]),
    "count": (pa.int64(), [0, None, -(2**63), 7]),
    "number": (pa.float64(), [-0.0, None, math.inf, 3, 0.1, True]),
    "flag": (pa.bool_(), [False, None, True]),
    "numbers": (pa.list_(pa.float64()), [(), None, (0.5, 1), [1e-300]]),
}


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("times", [0, 1, 7])
def test_a_column_is_the_one_that_arrow_would_build(kind, times):
    type_, values = COLUMNS[kind]
    table = _table({"column": kind}, ([value] for value in values * times))
    table.validate(full=True)
    assert table.equals(pa.table({"column": pa.array(values * times, type_)}))
