"""Run the benchmarks, and put what they print between their markers in docs/results.md. Use an idle machine."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "results.md"
BLOCK = r"(<!-- benchmarks/({}\.py)( TABLES)? -->\n).*?(<!-- end -->)"

if __name__ == "__main__":
    blocks = {
        found[2].removesuffix(".py"): found
        for found in re.finditer(BLOCK.format(r"[\w/]+"), PAGE.read_text("utf-8"), re.DOTALL)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder of tables of means")
    parser.add_argument("--only", nargs="+", choices=list(blocks), default=list(blocks))
    given = parser.parse_args()
    for name in given.only:
        command = [sys.executable, HERE / blocks[name][2], *[given.tables] * bool(blocks[name][3])]
        printed = subprocess.check_output(command, encoding="utf-8").strip()
        printed = re.sub(
            r"(?m)^([^|\n].*)\n(?=.)", r"\1\n\n", re.sub(r"\|\n(?=[^|\n])", "|\n\n", printed)
        )  # sentences stand apart
        page = PAGE.read_text("utf-8")
        found = re.search(BLOCK.format(name), page, re.DOTALL)
        PAGE.write_text(f"{page[: found.end(1)]}\n{printed}\n\n{page[found.start(4) :]}", "utf-8")
        print(f"{name} is done", flush=True)
