"""Generates ratemap(3) from the public header, which is the API reference.

api.py page HEADER FRAME    prints FRAME, in scdoc, with @SUMMARY@ and @HEADER@ filled in
api.py functions HEADER     prints the name of each function
"""

import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

WIDTH = 71  # 80 columns, less man's margins
COMMENT_COLUMN_MAX = 35

# One top-level comment or declaration, or the blank line that ends a group of them.
PART = re.compile(
    r"""/\*\ ----\ (?P<section>[^\n]+)\ ----\ \*/\n
      | /\*(?P<comment>.*?)\*/\n
      | (?P<code>[^\n]+\{\n.*?\n\}[^\n]*\n | \#[^\n]+\n | \w[^;]+;[^\n]*\n)
      | \n""",
    re.DOTALL | re.VERBOSE,
)
# A member or a prototype, with the comment that follows it; or a comment alone, or a blank line.
STATEMENT = re.compile(
    r"(?P<indent> *)(?P<code>(?:\([^()]*\)|[^\n/]|/(?!\*))*)(?:/\*(?P<comment>(?s:.*?))\*/)?\n"
)
BOILERPLATE = re.compile(
    r"^#ifdef __cplusplus\n.*\n#endif\n|^#(if|endif|include|define RATEMAP_(H|API)\b).*\n",
    re.MULTILINE,
)


def escaped(text: str) -> str:
    return re.sub(r"[\\*_#]", r"\\\g<0>", text)


def prose(text: str) -> str:
    """One line of scdoc, with `words` in italics and the library's names in bold."""
    pieces = re.split(r"`(.+?)`|\b(ratemap_\w+|RATEMAP_\w+|_[A-Z_]+)\b", " ".join(text.split()))
    marks = ("", "_", "*")
    line = "".join(marks[i % 3] + escaped(p) + marks[i % 3] for i, p in enumerate(pieces) if p)
    return re.sub(r"^[-.;:|\[\]]", r"\\\g<0>", line)


def without_stars(comment: str) -> str:
    return re.sub(r"\n *\*", "\n", comment)


def paragraphs(comment: str, indent: str) -> Iterator[str]:
    for paragraph in without_stars(comment).split("\n\n"):
        text, *bullets = re.split(r"^ +- ", paragraph, flags=re.MULTILINE)
        if text.strip():
            yield indent + prose(text)
        yield from (f"{indent}- {prose(bullet)}" for bullet in bullets)
        yield ""


def folded(code: str) -> list[str]:
    """Breaks a long declaration between its parameters."""
    indent = code[: len(code) - len(code.lstrip())]
    lines = [""]
    for piece in re.split(r"(?<=,)(?= )", code):
        if lines[-1] and len(lines[-1] + piece) > WIDTH:
            lines.append(indent + " " * 8 + piece.lstrip())
        else:
            lines[-1] += piece
    return lines


def wrapped_comment(comment: str, column: int) -> list[str]:
    """A C comment that starts in `column`, with the spaces before it."""
    text = " ".join(without_stars(comment).split())
    margin = " " * column
    lines = textwrap.wrap(
        text,
        WIDTH - len(" */"),
        initial_indent=margin + "/* ",
        subsequent_indent=margin + "   ",
        break_on_hyphens=False,
    )
    return [*lines[:-1], lines[-1] + " */"]


def listing(source: str) -> Iterator[str]:
    """The declarations in bold, rewrapped to the width of the page."""
    statements = [
        (found["indent"] + re.sub(r"\n +", " ", found["code"]).rstrip(), found["comment"])
        for found in STATEMENT.finditer(source.replace("RATEMAP_API ", ""))
    ]
    widths = [len(code) + 1 for code, comment in statements if comment]
    column = max((width for width in widths if width <= COMMENT_COLUMN_MAX), default=8)

    for code, comment in statements:
        if comment and not code.strip():
            yield from (f"\\{escaped(line)}" for line in wrapped_comment(comment, len(code)))
            continue
        lines = [f"*{escaped(line)}*" if line else "" for line in folded(code)]
        beside = wrapped_comment(comment, column) if comment else []
        if beside and len(code) < column:
            lines[-1] += escaped(beside.pop(0)[len(code) :])
        yield from lines
        yield from (f"\\{escaped(line)}" for line in beside)


def entry(comments: list[str], code: str) -> Iterator[str]:
    """Declarations, followed by the comments that precede them in the header."""
    if code:
        runs = "\n".join(listing(code)).split("\n\n")
        yield "\n\n".join(run.replace("\n", "++\n") for run in runs)
    for comment in comments:
        yield from paragraphs(comment, "\t" if code else "")
    if code and not comments:
        yield ""


def description(header: str) -> Iterator[str]:
    text = BOILERPLATE.sub("", header) + "\n"
    comments: list[str] = []
    code = ""
    at = 0
    while at < len(text):
        part = PART.match(text, at)
        if not part:
            sys.exit(f"api.py: no comment or declaration starts at {text[at : at + 60]!r}")
        at = part.end()
        if part["code"]:
            code += part["code"]
            continue
        yield from entry(comments, code)
        comments, code = [part["comment"]] if part["comment"] else [], ""
        if part["section"]:
            yield f"# {part['section'].upper()}\n"


def page(header: str, frame: str) -> str:
    title, rest = header.split("\n", 1)
    summary = title.removeprefix("/* ratemap: ").removesuffix(".")
    body = "\n".join(description("/*\n" + rest)).strip()
    return frame.replace("@SUMMARY@", escaped(summary)).replace("@HEADER@", body)


def main() -> None:
    match sys.argv[1:]:
        case ["page", header, frame]:
            print(page(Path(header).read_text("utf-8"), Path(frame).read_text("utf-8")), end="")
        case ["functions", header]:
            text = Path(header).read_text("utf-8")
            print(*re.findall(r"^RATEMAP_API [^(]*?(\w+)\(", text, re.MULTILINE), sep="\n")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
