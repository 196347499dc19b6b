"""Checks the whole manual: examples have tests, links resolve, and common terms can be found."""

import importlib
import re
import unittest
from pathlib import Path

import harness
import pages

# tests/packaging and tests/adapters/servers run the code blocks of these pages and sections.
PAGES_TESTED_ELSEWHERE = {"docs/getting-started/install.md"} | {
    f"docs/how-to/{name}.md"
    for name in [
        "nginx",
        "apache",
        "php",
        "python",
        "node",
        "ruby",
        "haproxy",
        "openresty",
        "envoy",
        "stores",
        "protect-a-site",
        "budgets",
        "noisy-neighbours",
    ]
}
SECTIONS_TESTED_ELSEWHERE = {
    ("README.md", "Quick start"),
    ("README.md", "Demo and tests"),
    ("docs/how-to/c-library.md", "Quick start"),
}
# The code blocks of these pages are diagrams, or commands that run the tests.
MAINTAINER_PAGES = {"CONTRIBUTING.md", "docs/architecture.md", "docs/internals/testing.md"}

# Terms that users search for, and the page that explains each.
SEARCH_TERMS = {
    "CAS": "architecture.md",
    "mmap": "architecture.md",
    "hash table": "architecture.md",
    "fast path": "architecture.md",
    "GCRA": "reference/algorithms.md",
    "linearizable": "reference/guarantees.md",
    "CIDR": "reference/routes.md",
    "allowlist": "reference/routes.md",
    "throttle": "getting-started/choosing-an-algorithm.md",
    "leader": "how-to/cluster.md",
    "brute force": "how-to/brute-force.md",
    "noisy neighbour": "how-to/noisy-neighbours.md",
    "fail open": "how-to/troubleshooting.md",
    "fail closed": "how-to/troubleshooting.md",
    "timed out": "how-to/troubleshooting.md",
    "troubleshooting": "how-to/troubleshooting.md",
}


def all_blocks():
    return [block for name in pages.names() for block in pages.blocks(name)]


def is_broken(page, link):
    path, _, anchor = link.partition("#")
    file = pages.SOURCE / page
    target = (file.parent / path).resolve() if path else file
    if not target.exists():
        return True
    return bool(anchor) and anchor not in pages.anchors(pages.parse(path, target.read_text()))


class Examples(unittest.TestCase):
    def test_every_block_names_its_language(self):
        self.assertEqual([str(block) for block in all_blocks() if not block.language], [])

    def test_every_block_is_run_by_a_test(self):
        for module in Path(__file__).parent.glob("test_*.py"):
            importlib.import_module(module.stem)
        untested = [
            str(block)
            for block in all_blocks()
            if block not in harness.TESTED_BLOCKS
            and block.page not in PAGES_TESTED_ELSEWHERE | MAINTAINER_PAGES
            and (block.page, block.heading) not in SECTIONS_TESTED_ELSEWHERE
        ]
        self.assertEqual(untested, [], "add a test with @runs for each of these blocks")

    def test_every_example_file_is_used_by_a_test(self):
        tests = [file.read_text() for file in pages.SOURCE.glob("tests/**/*.py")]
        users = "".join(text for text in tests if "EXAMPLES" in text)
        untested = [file.name for file in pages.EXAMPLES.iterdir() if f'"{file.name}"' not in users]
        self.assertEqual(untested, [])


class Links(unittest.TestCase):
    def test_every_link_and_anchor_resolves(self):
        broken = [
            f"{name}: {link}"
            for name in pages.names()
            for link in pages.links(pages.read(name).prose)
            if is_broken(name, link)
        ]
        self.assertEqual(broken, [])

    def test_a_missing_file_or_heading_counts_as_broken(self):
        self.assertFalse(is_broken("README.md", "docs/reference/policy-file.md#keys-and-when_full"))
        self.assertTrue(is_broken("README.md", "docs/reference/policy-file.md#keys"))
        self.assertTrue(is_broken("README.md", "policy-file.md"))
        self.assertTrue(is_broken("docs/how-to/http-service.md", "#keys-and-when_full"))

    def test_the_tests_cited_for_each_guarantee_exist(self):
        rows = re.findall(
            r"(?m)^\| \*\*.*\|(.*)\|$", pages.read("docs/reference/guarantees.md").prose
        )
        names = re.findall("`(.*?)`", "".join(rows))
        files = [name if "/" in name else f"unit/{name}.c" for name in names]
        self.assertTrue(files)
        self.assertEqual(
            [file for file in files if not (pages.SOURCE / "tests" / file).exists()], []
        )

    def test_the_readme_lists_every_page(self):
        table = re.search(r"(?m)^\| Page \|.*\n(\|.*\n)+", pages.read("README.md").prose)
        self.assertEqual(set(pages.names()) - set(pages.links(table[0])), {"README.md"})


class Search(unittest.TestCase):
    def test_each_search_term_appears_on_the_page_that_explains_it(self):
        missing = [
            f"{page}: {term}"
            for term, page in SEARCH_TERMS.items()
            if not re.search(rf"(?i)\b{term}\b", pages.read(f"docs/{page}").prose)
        ]
        self.assertEqual(missing, [])
