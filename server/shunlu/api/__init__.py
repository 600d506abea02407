"""The Python API, of which the commands are thin wrappers. See docs/python.md.

__init__.pyi lists the names. Each is imported on first use, since the trainers' libraries are slow
to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
