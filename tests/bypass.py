"""A street with a way round its middle. An edge of 1,000 m takes 100 s."""

from tests.towns import draw

PICTURE = """
    a--b--c--d
       |  |
       e--f
"""
WAYS = {"ab": {}, "bc": {}, "cd": {}, "befc": {}}
TOWN = draw(PICTURE, ways=WAYS, metres_per_edge=1000)
