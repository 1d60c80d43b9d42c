"""Records in; statistics, figures and a report out. The names below are the public ones."""

from secmig.analysis.frames import compare, effects, report
from secmig.analysis.load import load

__all__ = ["compare", "effects", "load", "report"]
