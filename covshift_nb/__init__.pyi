from .ratios.auto import AutoRatio as AutoRatio
from .ratios.auto import importance_weights as importance_weights
from . import datasets as datasets
from .core.frames import FrameEncoder as FrameEncoder
from .core.inputs import NoTargetWarning as NoTargetWarning
from .core.inputs import Target as Target
from .core.pipeline import Pipeline as Pipeline
from .core.pipeline import fit_weighted as fit_weighted
from .core.pipeline import make_pipeline as make_pipeline
from .core.scoring import weighted_score as weighted_score

__version__: str
from .core.overlap import OverlapWarning as OverlapWarning
from .core.weights import effective_sample_size as effective_sample_size
from .core.weights import normalize_weights as normalize_weights
from .core.weights import tail_index as tail_index
from .ratios.logistic import LogisticRatio as LogisticRatio
from .learners.convexity import check_convexity as check_convexity
from .learners.integrated import IntegratedClassifier as IntegratedClassifier
from .learners.two_stage import TwoStageClassifier as TwoStageClassifier
