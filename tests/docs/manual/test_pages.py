"""What holds for the manual as a whole: every example is run, and every link leads somewhere."""

import importlib
import re
import unittest
from pathlib import Path

import harness
import pages

# Pages whose blocks are run by tests/packaging and tests/adapters/servers.
RUN_ELSEWHERE = {"README.md"} | {
    f"docs/{name}.md" for name in ["install", "nginx", "apache", "php", "python"]
}
# Pages whose blocks are diagrams, or the commands that run the tests.
FOR_MAINTAINERS = {f"docs/{name}.md" for name in ["testing", "compatibility", "architecture"]}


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
        idle = [
            str(block)
            for block in all_blocks()
            if block not in harness.CLAIMED and block.page not in RUN_ELSEWHERE | FOR_MAINTAINERS
        ]
        self.assertEqual(idle, [], "give each a test here, marked with @runs")

    def test_every_example_file_is_used_by_a_test(self):
        tests = [file.read_text() for file in pages.SOURCE.glob("tests/**/*.py")]
        users = "".join(text for text in tests if "EXAMPLES" in text)
        idle = [file.name for file in pages.EXAMPLES.iterdir() if f'"{file.name}"' not in users]
        self.assertEqual(idle, [])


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

    def test_the_tests_that_are_said_to_hold_each_promise_exist(self):
        rows = re.findall(r"(?m)^\| \*\*.*\|(.*)\|$", pages.read("docs/reference/guarantees.md").prose)
        names = re.findall("`(.*?)`", "".join(rows))
        files = [name if "/" in name else f"library/{name}.c" for name in names]
        self.assertTrue(files)
        self.assertEqual(
            [file for file in files if not (pages.SOURCE / "tests" / file).exists()], []
        )

    def test_the_readme_has_every_page_in_its_table(self):
        table = re.search(r"(?m)^\| page \|.*\n(\|.*\n)+", pages.read("README.md").prose)
        self.assertEqual(set(pages.names()) - set(pages.links(table[0])), {"README.md"})
