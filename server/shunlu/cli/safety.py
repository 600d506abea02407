import typer

from shunlu.cli import safety_files, safety_train
from shunlu.cli.safety_deviation import train_deviation
from shunlu.cli.safety_scan import scan

train = typer.Typer(no_args_is_help=True, help="Fit a model to your own tables.")
train.command("risk")(safety_train.train_risk)
train.command("responsibility")(safety_train.train_responsibility)
train.command("deviation")(train_deviation)

app = typer.Typer(no_args_is_help=True, help="Scan trips, and train the models of safety.")
app.command()(scan)
app.add_typer(train, name="train")
app.command()(safety_files.rules)
app.command()(safety_files.score)
app.command()(safety_files.labels)
app.command()(safety_files.simulate)
