from ._core import __version__ as __version__
from .errors import CytosiftError as CytosiftError
from .errors import CytosiftWarning as CytosiftWarning
from .runs.load import load as load
from .sample import Sample as Sample
