"""Lists the phrases that question a route, or explain it."""

from shunlu.safety.word_lists.matching import WordList

ROUTE_DOUBT = WordList(
    phrases=r"""
    wrong (way|road|direction|route)|where are (we|you) (going|taking)|(not|isnt) the (way|route)
    why (are|did|have) (we|you) (stop\w*|turn\w*|going)|long way round
    绕路|走错|(路线|方向|路)不对|这是[去往]哪|带我去哪|(怎么|为什么)停|偏航
    """,
    look_alikes=r"""
    <not> (\w+ ){0,2}(wrong|long way)
    (不要|不用|不能|不想|别|没有?|(?<!是)不(?![如然]|好意)).?(绕路|走错|偏航)
    """,
)

ROUTE_REASON = WordList(
    phrases=r"""
    traffic|jam(med)?|road ?works?|(road|street|bridge) (is )?(closed|blocked)|accident ahead
    (can|could) (we|you) (stop|go by|take the)|(petrol|gas) station
    堵车|[太很有点]堵|封路|修路|施工|前面.{0,2}事故|换条路|加个?油站?|(麻烦|能不能|可以).{0,6}停一下
    """,
    look_alikes=r"""
    (no|not|dont|never|wont) (\w+ ){0,2}(traffic( jam)?|jam(med)?|road ?works?|accident)
    (不要|不用|不能|不想|别|没有?|不(?![如然]|好意)).?(堵车|[太很]堵|封路|修路|施工|换条路|加个?油)
    """,
)
