import csv
import io
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.replay import read_table

HEADER = ["text", "score:small", "score:Large", "cost:Large"]
ROWS = [
    ['He said "no"; why,\nthen?', 1, 0.5, 0.034],
    ["Café crème: où est ma commande ?", 0, 0.75, 1.125],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def as_csv(rows=ROWS, header=HEADER, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows([header, *rows])
    return stream.getvalue()


def as_parquet(records):
    stream = io.BytesIO()
    parquet.write_table(pa.Table.from_pylist(records), stream)
    return stream.getvalue()


def saved(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


GERMAN = [[text, *(str(n).replace(".", ",") for n in numbers)] for text, *numbers in ROWS]
FORMATTED = [[ROWS[0][0], "TRUE", "50%", "$0.034"], [ROWS[1][0], "false", " 75 %", "1.125E0"]]
SAME_TABLE = {
    "plain.csv": as_csv(),
    "bom.CSV": as_csv().encode("utf-8-sig"),
    "windows.csv": as_csv().encode("cp1252"),
    "unicode.txt": as_csv(delimiter="\t").encode("utf-16"),
    "german.csv": "sep=;\r\n" + as_csv(GERMAN, delimiter=";"),
    "titled.csv": "Scores for March\n\n" + as_csv() + ",,,\n\n",
    "formatted.csv": as_csv(FORMATTED, [" Text", "Score: small", "SCORE:Large ", "cost:Large"]),
    "lines.jsonl": "\r\n\r\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
    "array.json": json.dumps(RECORDS, indent=2),
    "table.parquet": as_parquet(RECORDS),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name):
    table = read_table(saved(tmp_path, name, SAME_TABLE[name]))
    assert table.arms == ("small", "Large")
    assert table.texts == (ROWS[0][0], ROWS[1][0])
    assert table.scores.tolist() == [[1, 0.5], [0, 0.75]]
    assert table.costs[:, 1].tolist() == [0.034, 1.125]
    assert [arm.cost for arm in table.router_arms()] == [None, pytest.approx(0.5795)]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(text=st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1))
def test_utf8_text_comes_back_unchanged(tmp_path_factory, text):
    path = saved(tmp_path_factory.mktemp("any"), "t.csv", as_csv([[text * 3, 1, 0, 0]]))
    assert read_table(path).texts == (text * 3,)


def test_a_huge_cell_is_cut_and_a_blank_cost_is_unknown(tmp_path):
    table = read_table(saved(tmp_path, "t.csv", as_csv([["x" * 200_000, 1, 0, ""]])))
    assert len(table.texts[0]) == 4000
    assert np.isnan(table.costs).all()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "no rows"),
        ("t.csv", "text,score:a\n", "no rows"),
        ("t.csv", "prompt;score:a\nhi;1", r"no 'text' column, only \['prompt', 'score:a'\]"),
        ("t.csv", "text,a\nhi,1", "no 'score:<arm>' column"),
        ("t.csv", "text,score:a,score:a\nhi,1,0", "'score:a' appears 2 times"),
        ("t.csv", "text,score:\nhi,1", "arm's name"),
        ("t.csv", "text,score:a,cost:b\nhi,1,0", "'cost:b' has no 'score:b'"),
        ("t.csv", 'text,score:a\n"two\nlines",1\nhi,85', "line 4 has '85' in the column 'score:a'"),
        ("t.csv", "text,score:a\nhi,", "line 2 has nothing"),
        ("t.csv", "text,score:a\nhi, there,1", "line 2 has 3 cells and the header has 2"),
        ("t.csv", 'text,score:a\nok,1\n"hi,1\nyou,0', "row at line 3 is not valid CSV"),
        ("t.csv", 'text,score:a,cost:a\nhi,1,"1,234"', "'1,234'.*thousands"),
        ("t.csv", "text,score:a,cost:a\nhi,1,-2", "'-2' in the column 'cost:a'"),
        ("t.jsonl", '{"text": "hi", "score:a": 1}\n{"text": ', "line 2 is not JSON"),
        ("t.jsonl", '{"text": "hi", "score:a": 1}\n{"text": "ho"}', "line 2 has nothing"),
        ("t.jsonl", '{"text": ["hi"], "score:a": 1}', "'text' must be a string"),
        ("t.jsonl", "7", "line 1 is not a JSON object"),
        ("t.parquet", as_parquet(RECORDS)[:-20], "not a whole Parquet file"),
        ("t.parquet", as_parquet([{"text": "hi", "score:a": float("nan")}]), "row 1 has nan"),
        ("t.xlsx", "PK", r"save it as \.parquet, \.csv"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InvalidInput, match=f"Cannot read .*{name}: .*{cause}"):
        read_table(saved(tmp_path, name, content))


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="No such file"):
        read_table(tmp_path / "t.csv")


def test_descriptions_come_from_the_file_beside_the_table_or_a_named_one(tmp_path):
    path = saved(tmp_path, "run.v2.csv", as_csv())
    assert read_table(path).descriptions == ("", "")
    saved(tmp_path, "run.v2.arms.json", '{"Large": "Hard tasks"}')
    assert read_table(path).descriptions == ("", "Hard tasks")
    other = saved(tmp_path, "other.json", '{"small": "Easy", "Large": "Hard", "retired": "Old"}')
    assert read_table(path, descriptions=other).descriptions == ("Easy", "Hard")


@pytest.mark.parametrize(
    ("content", "cause"),
    [("{", "not JSON"), ('["a"]', "write it as"), ('{"large": "x"}', "'large'.*the table lacks")],
)
def test_bad_descriptions_are_refused(tmp_path, content, cause):
    saved(tmp_path, "t.arms.json", content)
    with pytest.raises(InvalidInput, match=rf"t\.arms\.json: .*{cause}"):
        read_table(saved(tmp_path, "t.csv", as_csv()))
