"""The words of an explanation that the reports go by: the kinds of verdict, and the marks of arms."""

from slopewise.episode.explanation import CONTROL, KEPT, ArmExplanation, Explanation, lift_of
from slopewise.inference.verdict import GO_ON, STOP, WINS

__all__ = ["CONTROL", "GO_ON", "KEPT", "STOP", "WINS", "ArmExplanation", "Explanation", "lift_of"]
