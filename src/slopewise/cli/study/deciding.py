"""Commands that plan and end an episode."""

import datetime
from typing import Annotated

from typer import Option

from slopewise.cli.output import Json, emit, numbers, pairs
from slopewise.cli.study.opening import EpisodeName, Name, Storage, UsePolicy, UseTransfer, open_study
from slopewise.cli.study.showing import explanation_blocks


def plan(
    storage: Storage,
    episode: EpisodeName,
    trials: Annotated[int, Option("--trials", "-n", min=1, help="How many to share out.")],
    min_share: Annotated[float, Option(help="The least share of any arm, from 0 to 1.")] = 0,
    max_share: Annotated[float, Option(help="The most.")] = 1,
    cap: Annotated[list[str] | None, Option(metavar="ARM=TRIALS", help="The most trials for one arm.")] = None,
    batch: Annotated[
        str | None, Option(help="The plan's name, today's date by default. Planning it again replaces it.")
    ] = None,
    policy: UsePolicy = None,
    transfer: UseTransfer = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Split the next trials between the arms. They count as unreported until recorded."""
    from slopewise.live import roster
    from slopewise.model.names import text_of

    study = open_study(storage, name, policy, transfer)
    arms, batch = study.arms, datetime.date.today().isoformat() if batch is None else batch
    caps = {roster.find_name(arms, arm): numbers(most, "--cap")[0] for arm, most in pairs(cap, "--cap").items()}
    fresh, chosen = episode not in study, study.episode(episode, defer=True)
    split = chosen.allocate(trials, min_share=min_share, max_share=max_share, caps=caps, batch=batch)  # type: ignore[arg-type]
    explanation = chosen.explain()
    emit(
        as_json,
        {
            "episode": episode,
            "batch": batch,
            "split": {text_of(arm): n for arm, n in split.items()},
            **vars(explanation),
        },
        f"Plan {batch!r} for the {'new ' * fresh}episode {episode!r}: {trials:,} trials.",
        *explanation_blocks(explanation),
    )


def close(storage: Storage, episode: EpisodeName, name: Name = None, as_json: Json = False) -> None:
    """End an episode. It still takes late outcomes."""
    open_study(storage, name)[episode].close()
    emit(as_json, {"episode": episode, "closed": True}, f"The episode {episode!r} is closed.")
