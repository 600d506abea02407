import typer

app = typer.Typer(no_args_is_help=True, help="Predict a delivery's time, stage by stage.")
