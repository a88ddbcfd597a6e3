"""What a server is started with."""

from dataclasses import dataclass, field
from pathlib import Path

from slopewise.study import Schedule

API = "API"  # the user whose changes come with the token alone


@dataclass(frozen=True)
class Settings:
    storage: str = field(repr=False)
    name: str
    schedule: Schedule = Schedule()  # noqa: RUF009  frozen
    window: float | None = None
    origins: tuple[str, ...] = ()
    currency: str = ""
    token: str = field(default="", repr=False)
    evaluate_token: str = field(default="", repr=False)
    outcome_token: str = field(default="", repr=False)
    open_flags: bool = False  # whether flags are evaluated without a token
    lock_wait: float = 30.0  # seconds, of any write but a new visitor's
    retain: float | None = None  # the seconds for which visitors are remembered
    floats: bool = False  # whether whole numbers are sent as floats
    scratch: str = ""  # a folder of the server's own, for files on their way in or out

    def ensure_scratch(self) -> None:
        """Make the scratch folder again if it is gone, since the system clears old, empty folders away."""
        Path(self.scratch).mkdir(0o700, exist_ok=True)
