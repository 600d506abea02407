"""Models of the first layout, trained on simulated tables. `risk` has only cancellations."""

from pathlib import Path

from shunlu.models.folder import open_model
from shunlu.safety.disputes.responsibility import DisputeModel
from shunlu.safety.risk.model import RiskModel

FORMAT_1 = Path(__file__).parent / "format_1"
MODELS = FORMAT_1 / "models"


def risk_model():
    return RiskModel(open_model(MODELS / "risk/1", "risk"))


def dispute_model():
    return DisputeModel(open_model(MODELS / "responsibility/1", "responsibility"))
