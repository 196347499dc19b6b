"""Parses the manual's code blocks, headings and links. Needs no build."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
EXAMPLES = SOURCE / "docs/examples"

FENCE = re.compile(r"( *)(`{3,}|~{3,})\s*(\S*)")


@dataclass(frozen=True)
class Block:
    page: str  # relative to the source root: "docs/how-to/http-service.md"
    line: int  # of the opening fence
    heading: str  # the nearest heading above the block
    before: str  # the paragraph above the block, joined into one line
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


@dataclass
class Page:
    blocks: list[Block] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    prose: str = ""  # all text outside code blocks


def names() -> list[str]:
    files = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")]
    return sorted(str(file.relative_to(SOURCE)) for file in files)


def parse(name: str, text: str) -> Page:
    page = Page()
    paragraph: list[str] = []
    is_paragraph_over = False
    lines = enumerate(text.splitlines(), 1)
    for number, line in lines:
        if fence := FENCE.match(line):
            indent, marks, language = fence.groups()
            body = ""
            for _, inner in lines:
                if inner.strip() == marks:
                    break
                body += inner.removeprefix(indent) + "\n"
            else:
                raise ValueError(f"{name}:{number}: the block is never closed; add {marks}")
            heading = page.headings[-1] if page.headings else ""
            page.blocks.append(Block(name, number, heading, " ".join(paragraph), language, body))
            paragraph = []
            continue

        page.prose += line + "\n"
        if title := re.match(r"#+ +(.*)", line):
            page.headings.append(title[1].strip())
            paragraph = []
        elif line.strip():
            paragraph = [line.strip()] if is_paragraph_over else [*paragraph, line.strip()]
        is_paragraph_over = not line.strip()
    return page


def read(name: str) -> Page:
    return parse(name, (SOURCE / name).read_text())


def blocks(name: str, heading: str | None = None, language: str | None = None) -> list[Block]:
    """Returns a page's code blocks in order, optionally filtered by heading and language."""
    return [
        block
        for block in read(name).blocks
        if heading in (None, block.heading) and language in (None, block.language)
    ]


def commands(session: str) -> list[tuple[str, str]]:
    """Splits a console block into commands and their expected output."""
    return re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", session)


def anchors(page: Page) -> set[str]:
    """Returns the anchors that GitHub generates for the headings."""
    seen: Counter[str] = Counter()
    found = set()
    for heading in page.headings:
        words = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", heading)
        anchor = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
        found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return found


def links(prose: str) -> list[str]:
    """Returns the targets of relative links and images."""
    without_code = re.sub(r"`[^`\n]*`", "", prose)
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", without_code) if "://" not in link]
