import json

import pytest


@pytest.fixture
def table_file(tmp_path):
    """400 tasks of two kinds. "cheap" solves three in four, and "dear" the others."""
    kinds = [("reset my password", 1)] * 3 + [("refund this invoice", 0)]
    records = [
        {
            "text": text,
            "score:cheap": easy,
            "score:dear": 1 - easy,
            "score:[red]$bad$": 0,
            "cost:cheap": 0.01,
            "cost:dear": 0.1,
            "cost:[red]$bad$": 0.04,
        }
        for text, easy in kinds * 100
    ]
    path = tmp_path / "desk.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    return path
