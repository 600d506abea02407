from shunlu.config import Section
from shunlu.safety.watch.settings import WatchSettings


class RiskSettings(Section):
    pass


class SafetySettings(Section):
    risk: RiskSettings = RiskSettings()
    watch: WatchSettings = WatchSettings()
