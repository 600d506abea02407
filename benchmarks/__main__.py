"""Lists the benchmarks, or runs the named one with the remaining arguments."""

import ast
import os
import sys
from itertools import groupby
from pathlib import Path


def benchmark_files() -> list[Path]:
    files = sorted(Path(__file__).parent.glob("*/*.py"))
    # A peer is the other half of a benchmark, which starts it.
    return [
        file for file in files if "__main__" in file.read_text() and not file.stem.endswith("peer")
    ]


def print_list() -> None:
    print("Run one with `make bench NAME=served DATA=folder`; docs/performance.md has the data.")
    for domain, files in groupby(benchmark_files(), lambda file: file.parent.name):
        print(f"\n{domain}")
        for file in files:
            summary = (ast.get_docstring(ast.parse(file.read_text())) or "").splitlines()[0]
            print(f"  {file.stem:<20}{summary}")


if __name__ == "__main__":
    modules = {
        file.stem: f"benchmarks.{file.parent.name}.{file.stem}" for file in benchmark_files()
    }
    if len(sys.argv) == 1:
        print_list()
    elif module := modules.get(sys.argv[1]):
        os.execv(sys.executable, [sys.executable, "-m", module, *sys.argv[2:]])
    else:
        sys.exit(f"There is no benchmark {sys.argv[1]!r}. `make bench` lists them.")
