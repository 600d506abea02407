def train_deviation() -> None:
    """Fit the model that judges deviations, from traces and labels."""
