"""Finding out what files hold, and the specs that read it."""

from .inference import infer, infer_specs
from .report import FeatureReport, Report, survey

__all__ = ["FeatureReport", "Report", "infer", "infer_specs", "survey"]
