import typer

from shunlu.cli.safety_scan import scan

app = typer.Typer(no_args_is_help=True, help="Scan trips, and train the models of safety.")
app.command()(scan)
