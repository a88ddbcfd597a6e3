"""How many seeds each of the paper's claims holds for, with every rate capped and with the cap as it is printed."""

import argparse
from collections import defaultdict
from statistics import median

from common import print_row

from slopewise.lab import paper

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds, found = range(parser.parse_args().seeds), defaultdict(lambda: ([], []))
    for printed in (False, True):
        for seed in seeds:
            for figure in paper.reproduce("all", seed=seed, printed=printed):
                for claim in figure.claims:
                    found[figure.name[3:], claim.text, claim.measure, claim.needs][printed].append(claim)
    print_row("figure", "claim", "measure", "needs", "every rate capped", "as printed", header=True)
    for labels, variants in found.items():
        held = [sum(claim.held for claim in claims) for claims in variants]
        texts = [
            f"{n} of {len(seeds)}; {median(c.measured.value for c in claims):.3g}"
            for n, claims in zip(held, variants, strict=True)
        ]
        print_row(*labels, *(text if n == len(seeds) else f"**{text}**" for n, text in zip(held, texts, strict=True)))
