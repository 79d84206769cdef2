from .challenge import challenge_metadata as challenge_metadata
from .challenge import challenge_sample as challenge_sample
from .cytokines import SimulatedTube as SimulatedTube
from .cytokines import cytokine_tube as cytokine_tube
from .study import Study as Study
from .study import write_cytokine_study as write_cytokine_study
from .study import write_study as write_study
