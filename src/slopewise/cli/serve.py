import os
import re
from typing import Annotated

from typer import Option

from slopewise.cli.study.opening import Name, Storage, open_study
from slopewise.model.errors import InputError

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
GRACE_SECONDS = 30  # that requests in flight get after SIGTERM


def serve(
    storage: Storage,
    name: Name = None,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes a free one.")] = 8000,
    period: Annotated[str, Option(help="How often to plan, such as 1d, 6h or 15m.")] = "1d",
    window: Annotated[str | None, Option(help="How long after an assignment outcomes count, such as 7d.")] = None,
    min_share: Annotated[float | None, Option(help="The least share of any arm; 0.02 by default.")] = None,
    holdout: Annotated[float, Option(help="The share that always gets an episode's control.")] = 0,
    max_loss: Annotated[float | None, Option(help="Withdraw an arm likely to earn this share less than it.")] = None,
    cors: Annotated[list[str] | None, Option(metavar="ORIGIN", help="Let pages from there call; repeat.")] = None,
    currency: Annotated[str, Option(help="For the report.")] = "",
) -> None:
    """Serve a study's decisions over HTTP, as OpenFeature flags.

    Tokens come from SLOPEWISE_TOKEN (everything) and SLOPEWISE_EVALUATE_TOKEN (evaluation only).
    """
    import logging
    import socket

    try:
        import uvicorn

        from slopewise.serve.app import create_app
    except ImportError:
        raise InputError("serving needs FastAPI and uvicorn: install slopewise with its `serve` extra") from None
    from slopewise.serve.guard import is_loopback
    from slopewise.serve.settings import Settings
    from slopewise.study.schedule import Schedule

    tokens = [os.environ.get(variable, "").strip() for variable in ("SLOPEWISE_TOKEN", "SLOPEWISE_EVALUATE_TOKEN")]
    if not any(tokens) and not is_loopback(host):
        raise InputError(f"others could reach {host!r}, so set a token in SLOPEWISE_TOKEN first")
    if tokens[0] and tokens[0] == tokens[1]:
        raise InputError("SLOPEWISE_EVALUATE_TOKEN must differ from SLOPEWISE_TOKEN, or it could do everything")
    schedule = Schedule(_seconds(period, "--period"), min_share, holdout, max_loss)
    outcomes, study = None if window is None else _seconds(window, "--window"), open_study(storage, name).name
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = create_app(Settings(storage, study, schedule, outcomes, tuple(cors or ()), currency, *tokens))
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("slopewise").setLevel(logging.INFO)
        if tokens[1] and not tokens[0]:
            logging.warning("SLOPEWISE_TOKEN is not set, so this server can take no outcomes")
        print(
            f"Serving {study!r} at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}",
            flush=True,
        )
        options = {"access_log": False, "server_header": False, "proxy_headers": False}  # addresses name visitors too
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=GRACE_SECONDS, **options)  # type: ignore[arg-type]
        uvicorn.Server(config).run([listener])


def _seconds(text: str, option: str) -> int:
    if not (found := re.fullmatch(r"\s*0*([1-9]\d{0,3})\s*([smhdw])\s*", text.lower())):
        raise InputError(f"{option} takes a whole number and one of s, m, h, d or w, such as 1d, not {text!r}")
    return int(found[1]) * UNITS[found[2]]
