from . import datasets as datasets
from .core.frames import FrameEncoder as FrameEncoder
from .core.inputs import NoTargetWarning as NoTargetWarning
from .core.inputs import Target as Target
from .core.pipeline import Pipeline as Pipeline
from .core.pipeline import fit_weighted as fit_weighted
from .core.pipeline import make_pipeline as make_pipeline
from .core.scoring import weighted_score as weighted_score

__version__: str
