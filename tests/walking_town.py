"""A town in which riders walk to the high street. An edge of 100 m takes a car 10 s."""

from functools import cache

from tests.towns import draw

FOOTWAY = {"highway": "footway", "maxspeed": None}


@cache
def walking_town(highway="residential", *, has_footways=True):
    """Footways of 200 m lead from e to c and from g to h. By road, each is 1,200 m out of the way.

    `highway` is the class of the high street, from a to d.
    """
    footways = {"ec": FOOTWAY, "gh": FOOTWAY} if has_footways else {}
    return draw(
        """
        a--------b-----------c-----------------------------h-----------i-----------d
                 |           :                             :           |
                 |           :                             :           |
                 |           :                             :           |
                 f-----------e                             g-----------j
        """,
        ways={"abchid": {"highway": highway}, "bfe": {}, "ijg": {}, **footways},
    )
