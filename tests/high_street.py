"""The town of the server's tests. An edge takes 100 s, and a turn at c 3.75 s."""

from tests.towns import draw

PICTURE = """
    a--b--c--d--e
          |
          f
"""
TOWN = draw(PICTURE, ways={"abcde": {}, "cf": {}}, metres_per_edge=1000)
WITHOUT_SIDE_STREET = {"abcde": {}}
