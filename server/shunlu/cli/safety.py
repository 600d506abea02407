import typer

from shunlu.cli import safety_files, safety_train
from shunlu.cli.safety_scan import scan

train = typer.Typer(no_args_is_help=True, help="Train a model on your own tables.")
train.command("risk")(safety_train.train_risk)
train.command("responsibility")(safety_train.train_responsibility)
train.command("deviation")(safety_train.train_deviation)
train.command("chat")(safety_train.train_chat)

app = typer.Typer(no_args_is_help=True, help="Scan trips, and train the safety models.")
app.command()(scan)
app.add_typer(train, name="train")
app.command()(safety_files.rules)
app.command()(safety_files.score)
app.command()(safety_files.labels)
app.command()(safety_files.simulate)
