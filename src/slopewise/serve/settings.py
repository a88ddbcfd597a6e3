"""What a server is started with."""

from dataclasses import dataclass, field

from slopewise.study.schedule import Schedule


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
