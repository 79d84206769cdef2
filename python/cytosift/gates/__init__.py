"""Gates as people draw them: axes, shapes and trees. They know no file format and no model."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
