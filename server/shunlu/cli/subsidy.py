import typer

app = typer.Typer(no_args_is_help=True, help="Plan subsidies by origin, destination and time.")
