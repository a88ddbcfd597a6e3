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
    held = {labels: [sum(claim.held for claim in claims) for claims in both] for labels, both in found.items()}
    capped, printed = (sum(own[variant] == len(seeds) for own in held.values()) for variant in (0, 1))
    print(f"Of {len(held)} claims, {capped} hold for every seed with `DEL()`, and {printed} with the cap as printed.")
    print_row("figure", "claims that fail with `DEL()`", "measure", "needs", "median", "seeds that hold", header=True)
    for labels, (claims, _) in found.items():
        if (count := held[labels][0]) < len(seeds):
            print_row(*labels, f"{median(c.measured.value for c in claims):.3g}", f"{count} of {len(seeds)}")
