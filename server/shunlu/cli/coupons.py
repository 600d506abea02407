import typer

app = typer.Typer(no_args_is_help=True, help="Spend a budget on coupons.")
