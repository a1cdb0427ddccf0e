import csv
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

from rag_eval_pipeline.commands.exporting import export_table
from rag_eval_pipeline.errors import ConfigError

FORMULAS = ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1", " =1"]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_text_stays_text_in_a_csv_file_and_numbers_stay_numbers(tmp_path):
    plain = ['a, "b"\r\nc', "振り替え", "x=1"]
    export_table([{"=text": one, "delta": -0.5} for one in FORMULAS + plain], tmp_path / "t.csv")
    rows = read_csv(tmp_path / "t.csv")
    assert [row["'=text"] for row in rows] == [f"'{one}" for one in FORMULAS] + plain
    assert {row["delta"] for row in rows} == {"-0.5"}
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_parquet_keeps_values_as_they_are_and_takes_uneven_rows(tmp_path):
    now = datetime(2025, 1, 2, tzinfo=UTC)
    rows = [{"text": "=1", "at": now, "mixed": 1}, {"tags": ["a"], "mixed": "b", "mean": 0.5}]
    export_table(rows, tmp_path / "new" / "t.PARQUET")
    assert pq.read_table(tmp_path / "new" / "t.PARQUET").to_pydict() == {
        "text": ["=1", None],
        "at": [now, None],
        "mixed": ["1", "b"],
        "tags": [None, '["a"]'],
        "mean": [None, 0.5],
    }


@pytest.mark.parametrize(
    ("name", "said"), [("t.xlsx", "End its name"), ("file/t.csv", "Cannot write")]
)
def test_a_file_that_cannot_be_written_is_explained(tmp_path, name, said):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match=said):
        export_table([{"a": 1}], tmp_path / name)
