import subprocess
import sys

# It runs a command, and then prints the modules that the command imported.
PROGRAM = """
import sys
from shunlu.cli.main import app

app(standalone_mode=False)
print(*sys.modules)
"""


def imported_by(*arguments):
    command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
    return set(subprocess.check_output(command, text=True).splitlines()[-1].split())


def test_help_imports_no_numerical_library():
    assert not imported_by("--help") & {"numpy", "duckdb", "grpc"}


def test_allocating_without_a_report_imports_neither_plots_nor_statistics(tmp_path):
    (options := tmp_path / "options.csv").write_text("user_id,coupon,gain,cost\na,small,1,1\n")
    flags = "--budget", 1, "--out", tmp_path / "plan.csv"
    imported = imported_by("coupons", "allocate", options, *flags)
    assert not imported & {"matplotlib", "scipy.stats"}


def test_a_command_that_runs_no_kernel_does_not_import_numba(tmp_path):
    (orders := tmp_path / "orders.csv").write_text("user_id,order_time\na,2024-01-01\n")
    imported = imported_by("campaign", "segments", orders, "--out", tmp_path / "segments.csv")
    assert "shunlu_kernels.jit" in imported
    assert "numba" not in imported
