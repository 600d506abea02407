"""Assesses risks and judges disputes, with the promoted models or else the rules."""

from shunlu.geo import Place
from shunlu.platform import Domain, Platform
from shunlu.safety.chat.model import CHAT, ChatModel
from shunlu.safety.chat.reader import CallReader
from shunlu.safety.conversation import Party
from shunlu.safety.disputes.evidence import Evidence
from shunlu.safety.disputes.responsibility import RESPONSIBILITY, DisputeModel, Judgement, judge
from shunlu.safety.labels import Labels
from shunlu.safety.risk.assessment import Assessment, assess
from shunlu.safety.risk.booking import Booking, History
from shunlu.safety.risk.model import RISK, RiskModel
from shunlu.safety.risk.user_profiles import UserRiskProfiles, risky_histories
from shunlu.safety.settings import SafetySettings
from shunlu.safety.watch.points import Point


class Assessor(Domain):
    def __init__(self, settings: SafetySettings, platform: Platform, now_s: float) -> None:
        self._settings = settings
        self._models = platform.models
        self.labels = Labels(settings.labels, platform.store)
        self.user_profiles = UserRiskProfiles(settings.risk, platform.store, now_s)

    def history(self, party: Party, user_id: str) -> History | None:
        return self.user_profiles.history(party, user_id, self._risk_model())

    def assess(self, booking: Booking, *, explain: bool = False) -> Assessment:
        found = assess(booking, self._risk_model(), self._settings.risk, explain=explain)
        return found._replace(fallback=found.fallback or self._failure(RISK))

    def keeps_apart(self, booking: Booking) -> bool:
        model, settings = self._risk_model(), self._settings.risk
        return all(
            history and risky_histories(party, [history], model, settings)
            for party, history in zip(Party, (booking.driver, booking.rider), strict=True)
        )

    def judge(self, evidence: Evidence) -> Judgement:
        model = self._models().find(RESPONSIBILITY, DisputeModel)
        found = judge(evidence, model, self._settings.disputes)
        return found._replace(fallback=found.fallback or self._failure(RESPONSIBILITY))

    def chat_reader(self) -> CallReader:
        model = self._models().find(CHAT, ChatModel)
        return CallReader(model, has_failed=bool(self._failure(CHAT)))

    def catch_up(self, now_s: float) -> None:
        """Labels and invitations need no sync, since they are read from the store each time."""
        self.user_profiles.catch_up(now_s)

    def maintain(self, now_s: float) -> None:
        self.user_profiles.refresh(self._risk_model(), now_s)

    def warm_up(self, now_s: float) -> None:
        self.assess(Booking(pickup_s=now_s, booked_s=now_s))
        points = [Point(now_s - 60, 1, 1), Point(now_s, 1, 1)]
        self.judge(Evidence(now_s, pickup_s=now_s, pickup=Place(1, 1), driver_points=points))

    def _risk_model(self) -> RiskModel | None:
        return self._models().find(RISK, RiskModel)

    def _failure(self, name: str) -> str:
        """Says why a promoted model is not serving, or nothing if it is."""
        loaded = self._models()
        return "" if name in loaded.serving else loaded.failures.get(name, "")
