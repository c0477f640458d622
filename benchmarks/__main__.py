"""Runs every benchmark: `python -m benchmarks TABLES_FOLDER`."""

import importlib
import pkgutil

import benchmarks
from benchmarks.common import Setup, main


def run_all(setup: Setup) -> None:
    for found in pkgutil.iter_modules(benchmarks.__path__):
        module = importlib.import_module(f"benchmarks.{found.name}")
        if hasattr(module, "run"):
            module.run(setup)


if __name__ == "__main__":
    main(run_all)
