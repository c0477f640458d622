"""Where a `store=` setting points."""

import hashlib
import os
import re
from pathlib import Path
from typing import TypeAlias

from platformdirs import user_data_path
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from langgraph_bandit.errors import InvalidStore

Location: TypeAlias = str | os.PathLike[str] | None

STORE_VARIABLE = "LANGGRAPH_BANDIT_STORE"
MEMORY = ":memory:"

# A mistyped URL or a libpq string must not become a file that is named after the password.
_MEANT_AS_URL = re.compile(r"^[\w+]{2,}:/|://|^[^/\\]+:[^/\\]*@|(^|\s)(host|password)=")


def default_path() -> Path:
    """The working directory's log. It lies outside, clear of git, images and file watchers."""
    project = Path.cwd()
    digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:12]
    return user_data_path("langgraph-bandit") / f"{project.name}-{digest}.sqlite"


def resolve(location: Location) -> URL:
    if location is None:
        location = os.environ.get(STORE_VARIABLE) or default_path()
    location = os.fspath(location)
    if not _MEANT_AS_URL.search(location):
        return _sqlite(location)
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        url = None
    # An unescaped @ would leave the rest of the password in the host, where messages show it.
    if url is None or (url.password and location.count("@") > 1 + str(url.username).count("@")):
        raise InvalidStore(
            "The store's URL cannot be read. It should look like postgresql://user:password@"
            "host:5432/database, with special characters in the password percent-encoded."
        )
    backend = url.get_backend_name()
    if backend == "sqlite":
        return _sqlite(url.database or MEMORY)
    if backend not in ("postgres", "postgresql"):
        raise InvalidStore(f"The store must be SQLite or Postgres, not {backend!r}.")
    return url.set(drivername="postgresql+psycopg")


def label(url: URL) -> str:
    """How messages name the store: without the password, which may also be in the query."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    return url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)


def _sqlite(path: str) -> URL:
    if not path:
        raise InvalidStore('store= is empty. Give a path, a URL, ":memory:" or leave it out.')
    database = path if path == MEMORY else str(Path(path).expanduser().absolute())
    return URL.create("sqlite", database=database)
