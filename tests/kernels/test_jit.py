import os
import pickle
import subprocess
import sys

from shunlu_kernels.earth import to_space
from tests.small_disk import small_disk

PROGRAM = """
from shunlu_kernels.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def test_a_kernel_runs_where_its_cache_has_no_room_and_is_cached_once_it_has(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    with small_disk(tmp_path / "disk", 1) as disk:

        def result_and_hits():
            env = os.environ | {"NUMBA_CACHE_DIR": str(disk.folder)}
            return subprocess.check_output([sys.executable, program], env=env, text=True).split()

        disk.fill()
        assert result_and_hits() == ["42", "0"]
        disk.free()
        assert [result_and_hits(), result_and_hits()] == [["42", "0"], ["42", "1"]]


def test_a_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(to_space)) is to_space
