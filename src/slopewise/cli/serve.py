import os
import re
import socket
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slopewise.cli.study.opening import Name, open_study
from slopewise.model.errors import InputError

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
VARIABLES = "SLOPEWISE_TOKEN", "SLOPEWISE_EVALUATE_TOKEN", "SLOPEWISE_OUTCOME_TOKEN"


def serve(
    storage: Annotated[str | None, Argument(metavar="[STUDY]", help="A SQLite file, or a postgresql:// URL.")] = None,
    demo: Annotated[bool, Option("--demo", help="Serve a synthetic shop, which is deleted afterwards.")] = False,
    name: Name = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes a free one.")] = 8000,
    period: Annotated[str, Option(help="How often to plan, such as 1d, 6h or 15m.")] = "1d",
    window: Annotated[str | None, Option(help="How long after an assignment outcomes count, such as 7d.")] = None,
    min_share: Annotated[float | None, Option(help="The least share of any arm; 0.02 by default.")] = None,
    holdout: Annotated[float, Option(help="The share that always gets an episode's control.")] = 0,
    switchback: Annotated[bool, Option("--switchback", help="Show each episode one arm in a period.")] = False,
    max_loss: Annotated[float | None, Option(help="Withdraw an arm likely to earn this share less than it.")] = None,
    cors: Annotated[list[str] | None, Option(metavar="ORIGIN", help="Let pages from there call; repeat.")] = None,
    currency: Annotated[str, Option(help="What payoffs are counted in, such as EUR or $.")] = "",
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
    """Serve a study's decisions over HTTP, as OpenFeature flags, and its console to a browser.

    Tokens come from SLOPEWISE_TOKEN (everything), SLOPEWISE_OUTCOME_TOKEN (flags and outcomes) and
    SLOPEWISE_EVALUATE_TOKEN (flags). Without the first, one is made and kept in a file.
    """
    import logging
    import secrets
    import signal
    import tempfile

    try:
        from slopewise.serve import running
    except ImportError:
        raise InputError("serving needs FastAPI and uvicorn: install slopewise with its `serve` extra") from None
    from slopewise.serve.guard import is_loopback
    from slopewise.serve.settings import Settings
    from slopewise.serve.tokens import token_in, token_path
    from slopewise.study import Schedule

    tokens = [os.environ.get(variable, "").strip() for variable in VARIABLES]
    if demo == (storage is not None):
        raise InputError("give either a STUDY or --demo")
    if workers > 1 and os.name == "nt":
        raise InputError("on Windows, processes cannot share the socket; leave out --workers, or run several servers")
    if no_token and (any(tokens) or token_file or not is_loopback(host)):
        raise InputError("--no-token is for loopback only, with no token set")
    if token_file and tokens[0]:
        raise InputError("give the token in SLOPEWISE_TOKEN or in --token-file, not in both")
    if len(set(filter(None, tokens))) < sum(map(bool, tokens)):
        raise InputError(f"{', '.join(VARIABLES)} must differ, or one could do what is another's to do")
    schedule = Schedule(_seconds(period, "--period"), min_share, holdout, max_loss, switchback)
    idle = _seconds(keep_alive, "--keep-alive")
    outcomes = None if window is None else _seconds(window, "--window")
    kept = None if retain is None else _seconds(retain, "--retain")
    if kept is not None and kept < (outcomes or 0):
        raise InputError("--retain must be at least as long as --window, or outcomes within it would be refused")
    origins = tuple(map(_origin, cors or ()))
    wait = _seconds(lock_wait, "--lock-wait")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the folder below is deleted
    with tempfile.TemporaryDirectory(prefix="slopewise-") as scratch:
        if storage is None:
            from slopewise.lab.shop import make_shop

            print("Making a synthetic shop…", file=sys.stderr)
            storage = str(make_shop(Path(scratch)))
            currency = currency or "EUR"
        study = open_study(storage, name)
        notes = []
        if demo:
            notes.append(f"To try an upload, take a .csv file from {scratch}")
        schedule.share(len(study.arms) if study.arms else 1)  # refuse now what no plan could meet
        study.service.visitors().look_up([])
        running.start_logging()
        with _listening(host, port) as listener:
            if demo and not (tokens[0] or no_token or token_file):
                tokens[0] = secrets.token_urlsafe(12)
                notes.insert(0, f"Sign in with any name, and the token {tokens[0]}")
            elif not (tokens[0] or no_token):
                path = token_file or token_path(study.service.location)
                tokens[0] = token_in(path)
                logging.getLogger("slopewise").info("the token is in %s", path)
            study.service.prepare()
            settings = Settings(
                storage=storage,
                name=study.name,
                schedule=schedule,
                window=outcomes,
                origins=origins,
                currency=currency,
                token=tokens[0],
                evaluate_token=tokens[1],
                outcome_token=tokens[2],
                open_flags=open_flags,
                lock_wait=wait,
                retain=kept,
                floats=floats,
                scratch=scratch,
            )
            url_host = f"[{host}]" if ":" in host else host
            address = f"{url_host}:{listener.getsockname()[1]}"
            print(f"Serving {study.name!r} at http://{address}", *notes, sep="\n", flush=True)
            if workers == 1:
                running.run(settings, listener, idle)
            else:
                running.run_several(settings, listener, idle, workers)


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _origin(text: str) -> str:
    """Return an origin as a browser sends it."""
    if text != "*" and not re.fullmatch(r"\w+://[^/?#\s]+/?", text):
        raise InputError(f"--cors takes a site's scheme and host, such as https://shop.example, not {text!r}")
    return text.rstrip("/").lower()


def _seconds(text: str, option: str) -> int:
    found = re.fullmatch(r"\s*0*([1-9]\d{0,3})\s*([smhdw])\s*", text.lower())
    if not found:
        raise InputError(f"{option} takes a whole number and one of s, m, h, d or w, such as 1d, not {text!r}")
    return int(found[1]) * UNITS[found[2]]
