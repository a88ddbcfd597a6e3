import os
import re
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

from slopewise.cli.study.opening import Name, open_study
from slopewise.model.errors import InputError

if TYPE_CHECKING:
    from slopewise import Study

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
TOKEN_VARIABLES = "SLOPEWISE_TOKEN", "SLOPEWISE_EVALUATE_TOKEN", "SLOPEWISE_OUTCOME_TOKEN"


class _Tokens(NamedTuple):
    """The tokens, in the order of `TOKEN_VARIABLES`. One that is not set is empty."""

    main: str
    evaluate: str
    outcome: str


def serve(
    storage: Annotated[str | None, Argument(metavar="[STUDY]", help="A SQLite file, or a postgresql:// URL.")] = None,
    demo: Annotated[bool, Option("--demo", help="Serve a synthetic shop, which is deleted afterwards.")] = False,
    name: Name = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes a free one.")] = 8000,
    period: Annotated[str, Option(help="How often to plan, such as 1d, 6h or 15m.")] = "1d",
    window: Annotated[str | None, Option(help="How long after an assignment outcomes count, such as 7d.")] = None,
    min_share: Annotated[float | None, Option(help="The least share of any arm; 0.02 by default.")] = None,
    holdout: Annotated[
        float, Option(help="The share that always gets an episode's control; 0 leaves each episode its own.")
    ] = 0,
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
    import signal
    import tempfile

    try:
        from slopewise.serve import running
    except ImportError:
        raise InputError("serving needs FastAPI and uvicorn: install slopewise with its `serve` extra") from None
    from slopewise.serve.settings import Settings
    from slopewise.study import Schedule

    if demo == (storage is not None):
        raise InputError("give either a STUDY or --demo")
    if workers > 1 and os.name == "nt":
        raise InputError("on Windows, processes cannot share the socket; leave out --workers, or run several servers")
    tokens = _checked_tokens(host, token_file, no_token)
    schedule = Schedule(_seconds(period, "--period"), min_share, holdout, max_loss, switchback)
    idle_seconds = _seconds(keep_alive, "--keep-alive")
    window_seconds, retain_seconds = _window_and_retention(window, retain)
    origins = tuple(map(_origin, cors or ()))
    wait_seconds = _seconds(lock_wait, "--lock-wait")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the folder below is deleted
    with tempfile.TemporaryDirectory(prefix="slopewise-") as scratch:
        if storage is None:
            from slopewise.lab.shop import make_shop

            print("Making a synthetic shop…", file=sys.stderr)
            storage = str(make_shop(Path(scratch)))
            currency = currency or "EUR"
        study = open_study(storage, name)
        arm_count = len(study.arms) if study.arms else 1
        schedule.share(arm_count)  # refuse now what no plan could meet
        study.service.visitors().look_up([])
        running.start_logging()
        with _listening(host, port) as listener:
            token, notes = _main_token(study, tokens.main, token_file, no_token=no_token, demo=demo)
            if demo:
                notes.append(f"To try an upload, take a .csv file from {scratch}")
            study.service.prepare()
            settings = Settings(
                storage=storage,
                name=study.name,
                schedule=schedule,
                window=window_seconds,
                origins=origins,
                currency=currency,
                token=token,
                evaluate_token=tokens.evaluate,
                outcome_token=tokens.outcome,
                open_flags=open_flags,
                lock_wait=wait_seconds,
                retain=retain_seconds,
                floats=floats,
                scratch=scratch,
            )
            print(f"Serving {study.name!r} at {_url(host, listener)}", *notes, sep="\n", flush=True)
            if workers == 1:
                running.run(settings, listener, idle_seconds)
            else:
                running.run_several(settings, listener, idle_seconds, workers)


def _checked_tokens(host: str, token_file: Path | None, no_token: bool) -> _Tokens:
    """Return the environment's tokens, unless they conflict with the options or with one another."""
    from slopewise.serve.access import is_loopback

    tokens = _Tokens._make(os.environ.get(variable, "").strip() for variable in TOKEN_VARIABLES)
    if no_token and (any(tokens) or token_file or not is_loopback(host)):
        raise InputError("--no-token is for loopback only, with no token set")
    if token_file and tokens.main:
        raise InputError("give the token in SLOPEWISE_TOKEN or in --token-file, not in both")
    if len(set(filter(None, tokens))) < sum(map(bool, tokens)):
        raise InputError(f"{', '.join(TOKEN_VARIABLES)} must differ, or one could do what is another's to do")
    return tokens


def _main_token(
    study: "Study", given: str, token_file: Path | None, *, no_token: bool, demo: bool
) -> tuple[str, list[str]]:
    """Return the main token, and any line to print about it. A demo's token is kept nowhere, so it is printed."""
    import secrets

    if given or no_token:
        return given, []
    if demo and not token_file:
        token = secrets.token_urlsafe(12)
        return token, [f"Sign in with any name, and the token {token}"]
    return _stored_token(study, token_file), []


def _stored_token(study: "Study", token_file: Path | None) -> str:
    """Return the token in `token_file`, or else in the study's default file. A missing file is made."""
    import logging

    from slopewise.serve.tokens import token_in, token_path

    path = token_file or token_path(study.service.location)
    token = token_in(path)
    logging.getLogger("slopewise").info("the token is in %s", path)
    return token


def _window_and_retention(window: str | None, retain: str | None) -> tuple[int | None, int | None]:
    """Return --window and --retain in seconds, with None for one that is not given."""
    window_seconds = None
    if window is not None:
        window_seconds = _seconds(window, "--window")
    if retain is None:
        return window_seconds, None
    retain_seconds = _seconds(retain, "--retain")
    if retain_seconds < (window_seconds or 0):
        raise InputError("--retain must be at least as long as --window, or outcomes within it would be refused")
    return window_seconds, retain_seconds


def _url(host: str, listener: socket.socket) -> str:
    """Return the server's URL, with the port that it really got."""
    if ":" in host:  # IPv6
        host = f"[{host}]"
    return f"http://{host}:{listener.getsockname()[1]}"


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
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
    return int(found[1]) * UNIT_SECONDS[found[2]]
