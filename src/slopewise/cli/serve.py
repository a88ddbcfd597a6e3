import os
import re
from pathlib import Path
from typing import Annotated

from typer import Option

from slopewise.cli.study.opening import Name, Storage, open_study
from slopewise.model.errors import InputError

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
VARIABLES = "SLOPEWISE_TOKEN", "SLOPEWISE_EVALUATE_TOKEN", "SLOPEWISE_OUTCOME_TOKEN"


def serve(
    storage: Storage,
    name: Name = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes a free one.")] = 8000,
    period: Annotated[str, Option(help="How often to plan, such as 1d, 6h or 15m.")] = "1d",
    window: Annotated[str | None, Option(help="How long after an assignment outcomes count, such as 7d.")] = None,
    min_share: Annotated[float | None, Option(help="The least share of any arm; 0.02 by default.")] = None,
    holdout: Annotated[float, Option(help="The share that always gets an episode's control.")] = 0,
    max_loss: Annotated[float | None, Option(help="Withdraw an arm likely to earn this share less than it.")] = None,
    cors: Annotated[list[str] | None, Option(metavar="ORIGIN", help="Let pages from there call; repeat.")] = None,
    currency: Annotated[str, Option(help="For the report.")] = "",
    floats: Annotated[bool, Option("--floats", help="Send arms that are whole numbers as floats.")] = False,
    retain: Annotated[
        str | None, Option(help="Forget a visitor this long after their assignment, such as 90d.")
    ] = None,
    workers: Annotated[int, Option(min=1, max=64, help="How many processes answer requests.")] = 1,
    lock_wait: Annotated[str, Option(help="How long an outcome or a plan waits for another writer.")] = "30s",
    keep_alive: Annotated[str, Option(help="How long an idle connection is kept between requests.")] = "5s",
    token_file: Annotated[Path | None, Option(help="Where the token is kept, or made, if none is set.")] = None,
    open_flags: Annotated[bool, Option("--open-flags", help="Let anyone evaluate flags, and so start trials.")] = False,
    no_token: Annotated[bool, Option("--no-token", help="Let anyone who reaches the port do anything.")] = False,
) -> None:
    """Serve a study's decisions over HTTP, as OpenFeature flags.

    Tokens come from SLOPEWISE_TOKEN (everything), SLOPEWISE_OUTCOME_TOKEN (flags and outcomes) and
    SLOPEWISE_EVALUATE_TOKEN (flags). Without the first, one is made and kept in a file.
    """
    import logging
    import socket

    try:
        from slopewise.serve import running
    except ImportError:
        raise InputError("serving needs FastAPI and uvicorn: install slopewise with its `serve` extra") from None
    from slopewise.serve.guard import is_loopback
    from slopewise.serve.settings import Settings
    from slopewise.serve.tokens import token_in, token_path
    from slopewise.study.schedule import Schedule

    tokens = [os.environ.get(variable, "").strip() for variable in VARIABLES]
    if no_token and (any(tokens) or token_file or not is_loopback(host)):
        raise InputError("--no-token is for loopback only, with no token set")
    if token_file and tokens[0]:
        raise InputError("give the token in SLOPEWISE_TOKEN or in --token-file, not in both")
    if len(set(filter(None, tokens))) < sum(map(bool, tokens)):
        raise InputError(f"{', '.join(VARIABLES)} must differ, or one could do what is another's to do")
    schedule, idle = (
        Schedule(_seconds(period, "--period"), min_share, holdout, max_loss),
        _seconds(keep_alive, "--keep-alive"),
    )
    outcomes, kept = (
        None if text is None else _seconds(text, option)
        for text, option in ((window, "--window"), (retain, "--retain"))
    )
    if kept is not None and kept < (outcomes or 0):
        raise InputError("--retain must be at least as long as --window, or outcomes within it would be refused")
    origins, wait, study = (
        tuple(map(_origin, cors or ())),
        _seconds(lock_wait, "--lock-wait"),
        open_study(storage, name),
    )
    schedule.share(len(study.arms) if study.arms else 1)  # refuse now what no plan could meet
    study.visitors.look_up([])
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        running.start_logging()
        if not (tokens[0] or no_token):
            tokens[0] = token_in(path := token_file or token_path(study.access.database.label))
            logging.getLogger("slopewise").info("the token is in %s", path)
        study.access.database.read_beside_writers()
        settings = Settings(
            storage,
            study.name,
            schedule,
            outcomes,
            origins,
            currency,
            tokens[0],
            tokens[1],
            tokens[2],
            open_flags,
            wait,
            kept,
            floats,
        )
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print(f"Serving {study.name!r} at http://{address}", flush=True)
        if workers == 1:
            running.run(settings, listener, idle)
        else:
            running.run_several(settings, listener, idle, workers)


def _origin(text: str) -> str:
    """As a browser sends it."""
    if text != "*" and not re.fullmatch(r"\w+://[^/?#\s]+/?", text):
        raise InputError(f"--cors takes a site's scheme and host, such as https://shop.example, not {text!r}")
    return text.rstrip("/").lower()


def _seconds(text: str, option: str) -> int:
    if not (found := re.fullmatch(r"\s*0*([1-9]\d{0,3})\s*([smhdw])\s*", text.lower())):
        raise InputError(f"{option} takes a whole number and one of s, m, h, d or w, such as 1d, not {text!r}")
    return int(found[1]) * UNITS[found[2]]
