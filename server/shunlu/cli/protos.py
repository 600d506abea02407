from pathlib import Path

from shunlu.cli import options
from shunlu.terminal import echo


def protos(out: options.OutFolder) -> None:
    """Copy this release's .proto files, to generate a client from."""
    files = sorted(Path(__file__).parents[1].glob("v1/*.proto"))
    folder = out / "shunlu/v1"
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        (folder / file.name).write_bytes(file.read_bytes())
    echo(f"Wrote {len(files)} files to {folder}. Their import path is {out}.")
