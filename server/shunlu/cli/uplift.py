import typer

app = typer.Typer(no_args_is_help=True, help="Find whom an offer moves.")
