"""The manual's code runs. The blocks of one page share a namespace, in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Top-level await is allowed, as in a notebook.
RUNNER = """
import ast, asyncio, sys
code = compile(open("page.py").read(), "page.py", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if coroutine := eval(code, sys.modules["__main__"].__dict__):
    asyncio.run(coroutine)
"""


def code_of(page):
    return "\n".join(PYTHON_BLOCK.findall(page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", RUNNER], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_every_page_is_in_the_manuals_contents():
    contents = (ROOT / "mkdocs.yml").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f" {page.name}\n" not in contents] == []
