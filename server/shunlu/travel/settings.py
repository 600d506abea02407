from shunlu.config import Section


class TravelSettings(Section):
    pass
