"""Holds the #include lines of lib, tools and bench to the source tree of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUFFIXES = {".c", ".cpp", ".h"}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def library_folders() -> list[str]:
    """Each may use those before it."""
    tree = (ROOT / "docs/architecture.md").read_text().partition("## The source tree")[2]
    return re.findall(r"^\| `(lib/\w+)` \|", tree, re.MULTILINE)


def part_of(path: Path) -> str:
    """Such as lib/table, adapters/nginx, tools/cli/serve or bench."""
    names = path.relative_to(ROOT).parts
    if names[:2] == ("tools", "cli"):
        return "/".join(names[:-1])
    return "/".join(names[:2]) if names[0] in ("lib", "tools") else names[0]


def usable_by(part: str, folders: list[str]) -> list[str]:
    if part in folders:
        return ["include", *folders[: folders.index(part) + 1]]
    if part.startswith("tools/cli/"):
        return ["include", "tools/common", "tools/cli", "tools/cli/metrics", part]
    return ["include", "tools/common", part]


def find_header(name: str, is_quoted: bool, source: Path) -> Path | None:
    """None for one that is the system's, or generated."""
    places = [source.parent, ROOT / part_of(source), ROOT / "tools/cli"] if is_quoted else []
    places += [ROOT / "lib", ROOT / "tools", ROOT / "include", ROOT]
    found = ((place / name).resolve() for place in places if (place / name).is_file())
    return next((path for path in found if path.is_relative_to(ROOT)), None)


def faults_in(source: Path, folders: list[str]) -> Iterator[str]:
    part, where = part_of(source), source.relative_to(ROOT)
    if part.startswith("lib/") and part not in folders:
        yield f"{where}: {part} has no row in the source tree of docs/architecture.md"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        include = INCLUDE.match(line)
        header = find_header(include[2], include[1] == '"', source) if include else None
        if header and part_of(header) not in usable_by(part, folders):
            yield f"{where}:{number}: {part} may not use {header.relative_to(ROOT)}"


def main() -> None:
    folders = library_folders()
    faults = [f"there is no {folder}" for folder in folders if not (ROOT / folder).is_dir()]
    for top in ("lib", "tools", "bench"):
        for source in sorted((ROOT / top).rglob("*")):
            if source.suffix in SUFFIXES:
                faults += faults_in(source, folders)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
