"""The library's messages, in the console's words: test, option and day, and the labels of its own fields."""

import re

WORDS = {"episode": "test", "arm": "option", "period": "day", "batch": "day"}
WORDS |= {ours.capitalize(): theirs.capitalize() for ours, theirs in WORDS.items()}
PHRASES = {
    "an episode": "a test",
    "An episode": "A test",
    "`replace`": '"The file is right"',
    "`stale`": '"The file is the older"',
    "`extra`": '"Its trials are others"',
    "`add_arms`": '"Add the options that are new"',
    "`distinct`": '"New names are no misspellings"',
    "`cumulative`": '"Counts are running totals"',
    "`batch`": '"The day of a file that has none"',
    "`period`": '"Day"',
}
# What is in quotes is the user's own text, or the name of a field, and stays as it is.
_PARTS = re.compile(
    "|".join(
        [
            *map(re.escape, PHRASES),
            r"`[^`]*`",
            r"(?<!\w)'[^']*'",
            r'"[^"]*"',
            rf"\b(?P<word>{'|'.join(WORDS)})(?P<plural>e?s)?\b(?![.\w-]\w)",
        ]
    )
)


def reworded(message: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found["plural"]:
            return WORDS[found["word"]] + "s"
        if found["word"]:
            return WORDS[found["word"]]
        return PHRASES.get(found[0], found[0])

    return _PARTS.sub(replacement, message)
