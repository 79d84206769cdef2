"""Learn flow cytometry gates from a few files and find those cells in the rest."""

import lazy_loader

# The public API is listed in __init__.pyi. Names load on first use, which keeps start-up quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
