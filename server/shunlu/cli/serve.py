import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.server_flags import ServerFlags
from shunlu.terminal import echo, print_lines


def serve(
    config: options.Config = None,
    roads: Annotated[Path | None, Option(help="From `shunlu roads build`.", metavar="DIR")] = None,
    no_map: Annotated[bool, Option("--no-map", help="Estimate from each trip's polyline.")] = False,
    timezone: Annotated[
        str | None, Option(help="With --no-map, the IANA zone of the ranker's hour. Default: UTC.")
    ] = None,
    state: Annotated[
        Path | None, Option(help="The state folder. Default: shunlu-state.", metavar="DIR")
    ] = None,
    models: options.Models = None,
    host: Annotated[str | None, Option(help="Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, Option(help="Default: 50051.")] = None,
    http_port: Annotated[
        int | None, Option(help="For /metrics and POST /predict/. Default: none.")
    ] = None,
    http_host: Annotated[str | None, Option(help="Default: 127.0.0.1.")] = None,
    workers: Annotated[int | None, Option(help="Worker processes. Default: 1.")] = None,
    store: Annotated[
        str | None,
        Option(help="Valkey or Redis, shared by replicas. Default: SQLite.", metavar="URL"),
    ] = None,
    datum: Annotated[
        options.DatumName | None, Option(help="The datum of callers' coordinates. Default: wgs84.")
    ] = None,
) -> None:
    """Run the gRPC server."""
    flags = {
        name: value for name, value in locals().items() if name != "config" and value is not False
    }

    from shunlu.config import load_settings
    from shunlu.rpc.runtime.logs import log_to_stderr
    from shunlu.rpc.server import serve_alone
    from shunlu.rpc.supervisor import supervise
    from shunlu.settings import Settings

    settings = load_settings(Settings, config, flags)
    log_to_stderr(settings.log_level)
    (supervise if settings.is_shared else serve_alone)(settings)


@option_groups
def status(
    server: ServerFlags,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what a running server holds, and what it has answered."""
    from shunlu.rpc.clients.admin import STATUS_MAPS

    found = server.client().status()
    if as_json:
        echo(json.dumps(found, indent=2))
        return
    echo(f"shunlu {found['version']} at {server.address}, up since {found['start_time']}")
    print_lines(book_lines(found["book"]))
    if (traffic := found["traffic"])["stored_speeds"]:
        echo(
            f"live:   {traffic['live_segments']:,} segments, of which "
            f"{traffic['closed_segments']:,} are closed"
        )
    print_lines(_conflict_lines(found["conflicts"]))
    for section in STATUS_MAPS:
        if found[section]:
            print_lines([f"{section}:", *(f"  {k:<36}{v}" for k, v in found[section].items())])


def _conflict_lines(conflicts: list[dict[str, Any]]) -> list[str]:
    if not conflicts:
        return []
    lines = ["conflicts:"]
    for each in conflicts:
        states = ["open"] if each["open"] else []
        states += (f"in trip {id!r}" for id in each["trip_ids"])
        lines.append(f"  order {each['order_id']!r} is {' and '.join(states)}")
    return [*lines, "  Call CancelBooking on each trip that should not carry its rider."]


def book_lines(book: dict[str, Any]) -> list[str]:
    lines = [f"roads:  {book['roads'] or 'none; matches are estimates'}"]
    for kind in ("orders", "trips"):
        unplaced = book[f"unplaced_{kind}"]
        rest = f", and {unplaced:,} that are stored but off this map" if unplaced else ""
        lines.append(f"{kind + ':':<8}{book[f'open_{kind}']:,} open{rest}")
    return lines
