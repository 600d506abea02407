from shunlu.config import Section


class EtaSettings(Section):
    pass
