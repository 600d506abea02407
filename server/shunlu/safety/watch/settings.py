from shunlu.config import Section


class WatchSettings(Section):
    pass
