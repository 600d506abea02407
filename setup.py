"""Builds what pyproject.toml cannot describe: the C++ extension and the gRPC stubs."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension, build_ext
from setuptools import setup
from setuptools.command.build_py import build_py

# A fused multiply-add rounds differently, and only some processors have it. Nothing traps on
# floating point, and saying so lets a loop with conditions become SIMD code.
COMPILER_FLAGS = [
    "-O3",
    "-Wall",
    "-Wextra",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=off",
]


class BuildNative(build_ext):
    def run(self) -> None:
        compiler = shlex.split(os.environ.get("CXX") or sysconfig.get_config_var("CXX"))[0]
        if (
            not shutil.which(compiler)
            or not Path(sysconfig.get_path("include"), "Python.h").exists()
        ):
            sys.exit(Path("cpp/no_compiler.txt").read_text())
        super().run()


class BuildWithStubs(build_py):
    def run(self) -> None:
        super().run()
        out = "server" if self.editable_mode else self.build_lib
        protos = sorted(Path("proto").rglob("*.proto"))
        outputs = [f"--{kind}_out={out}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")]
        # In a process of its own: protoc's libprotobuf clashes with that of other packages.
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", *outputs, *protos], check=True
        )
        Path(out, "shunlu/v1/__init__.py").write_text('"""Generated from proto/."""\n')
        # Beside their stubs, for `shunlu protos`.
        for proto in protos:
            shipped = Path(out, proto.relative_to("proto"))
            shipped.unlink(missing_ok=True)
            if self.editable_mode:
                shipped.symlink_to(os.path.relpath(proto, shipped.parent))
            else:
                shutil.copyfile(proto, shipped)


def sources(pattern: str) -> list[str]:
    return sorted(str(path) for path in Path("cpp").rglob(pattern))


ParallelCompile("MAX_JOBS").install()
setup(
    packages=[
        ".".join(init.parent.parts[1:])
        for root in ("server", "kernels")
        for init in Path(root).rglob("__init__.py")
    ],
    package_dir={"shunlu": "server/shunlu", "shunlu_kernels": "kernels/shunlu_kernels"},
    package_data={"": ["py.typed", "*.pyi", "*.html", "*.csv"]},
    ext_modules=[
        Pybind11Extension(
            "shunlu._native",
            sources("*.cpp"),
            depends=sources("*.h"),
            include_dirs=["cpp"],
            cxx_std=17,
            extra_compile_args=COMPILER_FLAGS,
        )
    ],
    cmdclass={"build_ext": BuildNative, "build_py": BuildWithStubs},
)
