"""Joins Lua files into a C array: embed.py OUTPUT FILE..."""

import sys
from pathlib import Path


def main(output: str, *sources: str) -> None:
    script = b"".join(Path(source).read_bytes() for source in sources)
    rows = (", ".join(map(str, line)) + "," for line in script.splitlines(keepends=True))
    Path(output).write_text(
        '#include "cluster/lease/script_args.h"\n\nconst char redis_script[] = {\n'
        + "\n".join(rows)
        + "\n0};\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
