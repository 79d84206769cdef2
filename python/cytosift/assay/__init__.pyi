from .design import Design as Design
from .design import TubeGroup as TubeGroup
from .subsets import combine as combine
from .subsets import subset_gates as subset_gates
from .tables import responses as responses
from .tables import table as table
from .tables import with_detection_limits as with_detection_limits
