import typer

app = typer.Typer(no_args_is_help=True, help="Design a campaign, and see whether it paid.")
