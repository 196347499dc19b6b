"""Checks the dependencies between C files. It reads only the sources and needs no build.

- The files of lib have no dependency cycle. x.h, x.c and x_disabled.c count as one unit.
- A folder of lib uses only the folders before it in LIBRARY_FOLDERS.
- Tools, adapters and benchmarks use the library only through its public header.

A file depends on each header that it includes. It also depends on each file of lib that defines a
function or variable that it uses, so a forward declaration cannot hide a cycle.
"""

import re
import tempfile
import unittest
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SERVE_FOLDERS = ["tools/cli/serve", "tools/cli/serve/grpc"]
LIBRARY_FOLDERS = [
    "lib/base",
    "lib/algorithm",
    "lib/config",
    "lib/table",
    "lib/region",
    "lib/records",
    "lib/counters",
    "lib/cluster/lease",
    "lib/cluster/mailbox",
    "lib/engine",
    "lib/fair_share",
    "lib/handle",
    "lib/cluster/check",
    "lib/check",
    "lib/control",
    "lib/cluster/redis",
    "lib/cluster/syncer",
    "lib/admin",
    "lib/http",
    "lib/worker",
]

SUFFIXES = {".c", ".cpp", ".h"}
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)
COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
ATTRIBUTE = re.compile(
    r"\b(?:__attribute__|_Alignas|alignas)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
)
IDENTIFIER = re.compile(r"(\.|->|\b(?:struct|union|enum)\s+)?\b([A-Za-z_]\w*)")
MACRO_CALL = re.compile(r"^[A-Z_]+\(.*\)$|^static_assert\([^;]*", re.MULTILINE)
DECLARED_NAME = re.compile(r"(\w+)\s*(?:[(\[=]|$)")


class Dependency(NamedTuple):
    source: Path
    target: Path
    reason: str


class Symbols(NamedTuple):
    exported: set[str]
    private: set[str]
    used: set[str]


def top_level_items(code: str) -> Iterator[tuple[str, str]]:
    """Yields each declaration or definition as its text before the braces and inside them."""
    depth = start = opening = 0
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{":
            opening = opening if depth else mark.start()
            depth += 1
        elif mark[0] == "}":
            depth -= 1
            if depth == 0:
                yield code[start:opening].strip(), code[opening : mark.end()]
                start = mark.end()
        elif depth == 0:
            yield code[start : mark.start()].strip(), ""
            start = mark.end()


def identifiers(code: str) -> set[str]:
    """Leaves out member names and tags, which cannot refer to a function or variable."""
    return {name for prefix, name in IDENTIFIER.findall(code) if not prefix}


def read_symbols(source: Path) -> Symbols:
    code = ATTRIBUTE.sub(" ", COMMENT_OR_LITERAL.sub(" ", source.read_text()))
    macros = [line for line in DIRECTIVE.findall(code) if "define" in line]
    code = DIRECTIVE.sub(" ", code)
    symbols = Symbols(set(), set(), identifiers(" ".join(macros + MACRO_CALL.findall(code))))
    for head, body in top_level_items(MACRO_CALL.sub(" ", code)):
        declarator, has_value, value = head.partition("=")
        is_function = "(" in declarator and not has_value
        is_type = bool(body) and not is_function and not has_value
        if is_type:
            continue
        symbols.used.update(identifiers(value + body))
        name = DECLARED_NAME.search(declarator)
        words = declarator.split()
        if not name or (is_function and not body) or {"extern", "typedef"} & set(words):
            continue
        is_private = "static" in words or source.suffix == ".h"
        if len(words) > 1 and name[1] in identifiers(declarator):
            (symbols.private if is_private else symbols.exported).add(name[1])
    return symbols


class Tree:
    """The C files of a source tree and their dependencies. Paths are relative to the root."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.sources = sorted(
            path.relative_to(self.root)
            for top in ("lib", "tools", "adapters", "bench")
            for path in (self.root / top).rglob("*")
            if path.suffix in SUFFIXES
        )
        self.dependencies = [*self.includes(), *self.symbol_uses()]

    def find_header(self, name: str, is_quoted: bool, source: Path) -> Path | None:
        """Returns None for a system header or a generated one."""
        folders = list(source.parents) if is_quoted else []
        for folder in [*folders, Path("lib"), Path("tools"), Path("include"), Path()]:
            path = (self.root / folder / name).resolve()
            if path.is_file() and path.is_relative_to(self.root):
                return path.relative_to(self.root)
        return None

    def includes(self) -> Iterator[Dependency]:
        for source in self.sources:
            for quote, name in INCLUDE.findall((self.root / source).read_text()):
                if header := self.find_header(name, quote == '"', source):
                    yield Dependency(source, header, f"{source} includes {header}")

    def symbol_uses(self) -> Iterator[Dependency]:
        library = {s: read_symbols(self.root / s) for s in self.sources if s.parts[0] == "lib"}
        for source, ours in library.items():
            for target, theirs in library.items():
                for name in sorted((ours.used - ours.private - ours.exported) & theirs.exported):
                    yield Dependency(source, target, f"{source} uses {name} from {target}")


def unit_of(path: Path) -> str:
    return str(path.with_suffix("")).removesuffix("_disabled")


def shortest_cycle(graph: dict[str, dict[str, str]], start: str) -> list[tuple[str, str]]:
    """Returns the edges of the shortest cycle through `start`, or none."""
    queue: deque[tuple[str, list[tuple[str, str]]]] = deque([(start, [])])
    seen = set()
    while queue:
        unit, path = queue.popleft()
        for target in graph.get(unit, {}):
            if target == start:
                return [*path, (unit, target)]
            if target not in seen:
                seen.add(target)
                queue.append((target, [*path, (unit, target)]))
    return []


def cycles(tree: Tree) -> list[str]:
    """Describes the shortest cycle through each unit that is part of one."""
    graph: dict[str, dict[str, str]] = defaultdict(dict)
    for source, target, reason in tree.dependencies:
        if source.parts[0] == "lib" and unit_of(source) != unit_of(target):
            graph[unit_of(source)].setdefault(unit_of(target), reason)
    found = {tuple(sorted(graph[a][b] for a, b in shortest_cycle(graph, unit))) for unit in graph}
    return ["\n  ".join(["dependency cycle:", *reasons]) for reasons in sorted(found) if reasons]


def component_of(path: Path) -> str:
    """Returns a name such as lib/cluster/lease, tools/cli/serve, adapters/nginx or bench."""
    if path.parts[0] == "lib" or path.parts[:2] == ("tools", "cli"):
        return str(path.parent)
    return "/".join(path.parts[: 2 if path.parts[0] in ("tools", "adapters") else 1])


def usable_by(component: str) -> list[str]:
    if component in LIBRARY_FOLDERS:
        return ["include", *LIBRARY_FOLDERS[: LIBRARY_FOLDERS.index(component) + 1]]
    if component == "tools/cli/suggest":
        return [*usable_by("tools/cli/replay"), component]
    if component in SERVE_FOLDERS:
        return ["include", "tools/cli", "tools/cli/metrics", *SERVE_FOLDERS]
    if component.startswith("tools/cli/"):
        return ["include", "tools/cli", "tools/cli/metrics", component]
    return ["include", component]


def layering_violations(tree: Tree) -> list[str]:
    folders = {component_of(source) for source in tree.sources if source.parts[0] == "lib"}
    unlisted = folders - set(LIBRARY_FOLDERS)
    return [f"{folder} is missing from LIBRARY_FOLDERS" for folder in sorted(unlisted)] + [
        f"{reason}, but {component_of(source)} may not use {component_of(target)}"
        for source, target, reason in tree.dependencies
        if component_of(source) not in unlisted
        and component_of(target) not in usable_by(component_of(source))
    ]


class SourceTree(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.tree = Tree(ROOT)

    def assert_none(self, problems):
        if problems:
            self.fail("\n" + "\n".join(problems))

    def test_the_library_has_no_dependency_cycle(self):
        self.assert_none(cycles(self.tree))

    def test_each_folder_uses_only_the_layers_below_it(self):
        self.assert_none(layering_violations(self.tree))

    def test_the_architecture_page_lists_the_folders_in_this_order(self):
        table = (ROOT / "docs/architecture.md").read_text().partition("| Folder in `lib` |")[2]
        rows = re.findall(r"^\| `([\w/]+)`", table.partition("\n\n")[0], re.MULTILINE)
        self.assertEqual([f"lib/{row}" for row in rows], LIBRARY_FOLDERS)

    def test_every_listed_folder_exists(self):
        self.assert_none([name for name in LIBRARY_FOLDERS if not (ROOT / name).is_dir()])


class MadeUpTrees(unittest.TestCase):
    """Shows that the checks above can fail."""

    def tree(self, files):
        with tempfile.TemporaryDirectory() as root:
            for name, text in files.items():
                Path(root, name).parent.mkdir(parents=True, exist_ok=True)
                Path(root, name).write_text(text)
            return Tree(Path(root))

    def assert_cycle(self, files, *reasons):
        self.assertEqual(cycles(self.tree(files)), ["\n  ".join(["dependency cycle:", *reasons])])

    def test_a_cycle_of_includes_is_found(self):
        self.assert_cycle(
            {
                "lib/a.h": "",
                "lib/a.c": '#include "b.h"',
                "lib/b.h": '#include "c.h"',
                "lib/c.h": '#include "a.h"',
            },
            "lib/a.c includes lib/b.h",
            "lib/b.h includes lib/c.h",
            "lib/c.h includes lib/a.h",
        )

    def test_a_forward_declaration_does_not_hide_a_cycle(self):
        self.assert_cycle(
            {
                "lib/a.h": "int b(void);\nstatic inline int a(void) { return b(); }",
                "lib/b.c": '#include "a.h"\n__attribute__((cold)) int b(void) { return 0; }',
            },
            "lib/a.h uses b from lib/b.c",
            "lib/b.c includes lib/a.h",
        )

    def test_a_shared_header_does_not_hide_a_cycle(self):
        self.assert_cycle(
            {
                "lib/all.h": "void a(void);\nextern const struct hook hook;",
                "lib/a.c": '#include "all.h"\nvoid a(void) { hook.run(); }',
                "lib/b.c": '#include "all.h"\nconst struct hook hook = {.run = a};',
            },
            "lib/a.c uses hook from lib/b.c",
            "lib/b.c uses a from lib/a.c",
        )

    def test_comments_members_and_static_functions_are_not_dependencies(self):
        files = {
            "lib/a.h": "void a(void);",
            "lib/a.c": '#include "a.h"\nstatic void c(void) {}\n'
            'void a(void) { /* b() */ x->b("b()"); c(); }',
            "lib/b.c": '#include "a.h"\nvoid b(void) { a(); }\nvoid c(void) {}',
        }
        self.assertEqual(cycles(self.tree(files)), [])

    def test_a_use_of_a_higher_layer_or_a_private_header_is_found(self):
        files = {
            "adapters/php/a.c": '#include "../../lib/table/b.h"',
            "lib/base/a.c": '#include "table/b.h"',
            "lib/new/c.c": "",
            "lib/table/b.h": "",
        }
        self.assertEqual(
            layering_violations(self.tree(files)),
            [
                "lib/new is missing from LIBRARY_FOLDERS",
                "adapters/php/a.c includes lib/table/b.h, but adapters/php may not use lib/table",
                "lib/base/a.c includes lib/table/b.h, but lib/base may not use lib/table",
            ],
        )


if __name__ == "__main__":
    unittest.main()
