"""Teams trained by macm, as plain Python objects."""

from .team import Team, load_team

__all__ = ["Team", "load_team"]
