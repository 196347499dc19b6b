"""Reads the manual's pages: their fenced blocks, headings and links. Needs no build."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
EXAMPLES = SOURCE / "docs/examples"

FENCE = re.compile(r"( *)(`{3,}|~{3,})\s*(\S*)")


@dataclass(frozen=True)
class Block:
    page: str  # from the top of the tree: "docs/how-to/http-service.md"
    line: int  # of the opening fence
    heading: str  # the nearest above it, without the #s
    before: str  # the paragraph of prose above it, on one line
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


@dataclass
class Page:
    blocks: list[Block] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    prose: str = ""  # all that is outside the fences


def names() -> list[str]:
    return ["README.md", *sorted(str(f.relative_to(SOURCE)) for f in SOURCE.glob("docs/**/*.md"))]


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
    """A page's blocks in order: all, or those with the given heading and language."""
    return [
        block
        for block in read(name).blocks
        if heading in (None, block.heading) and language in (None, block.language)
    ]


def anchors(page: Page) -> set[str]:
    """As GitHub makes them from the headings."""
    seen: Counter[str] = Counter()
    found = set()
    for heading in page.headings:
        words = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", heading)
        anchor = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
        found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return found


def links(prose: str) -> list[str]:
    """The targets of the links and images that stay within the tree."""
    without_code = re.sub(r"`[^`\n]*`", "", prose)
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", without_code) if "://" not in link]
