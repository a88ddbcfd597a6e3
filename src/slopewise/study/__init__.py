"""The Study: the rules for plans, imports, visitors and gain.

The names in `__init__.pyi` are all that the command, the server and the reports may take from here. They load on
first use, so that asking the command for help is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
