from .core.inputs import NoTargetWarning as NoTargetWarning
from .core.inputs import Target as Target

__version__: str
