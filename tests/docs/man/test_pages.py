"""The man pages, as rendered by man. RATEMAP_BUILD is the build directory."""

import json
import os
import re
import shutil
import subprocess
import textwrap
import unittest
from pathlib import Path

from harness import RATEMAP, ROOT, Case, commands, common_options, options_of, output_of

BUILD = Path(os.environ["RATEMAP_BUILD"])
PAGES = ["ratemap.1", "ratemap.3", "ratemap.ini.5"]
HEADER = (ROOT / "include/ratemap.h").read_text()


def setUpModule():
    if not shutil.which("man"):
        raise unittest.SkipTest("man is not installed")


def shown(page):
    plain = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": "80"}
    return output_of("man", "--warnings=w", "--local-file", BUILD / "man" / page, env=plain)


def parts(text, indent):
    """Maps each heading at exactly this indent to the more deeply indented text below it."""
    pattern = rf"((?:^ {{{indent}}}\S.*\n)+)((?:^ {{{indent + 1}}}.*\n|\n)*)"
    return {title.strip(): body for title, body in re.findall(pattern, text, re.MULTILINE)}


def section(page, title):
    return parts(shown(page), 0)[title]


def examples(page):
    return [textwrap.dedent(body) for body in parts(section(page, "EXAMPLES"), 7).values()]


def long_options(text):
    return set(re.findall(r"--\w[\w-]*", text))


class EveryPage(Case):
    def test_it_fits_80_columns_with_no_warning_and_no_split_word(self):
        for page in PAGES:
            with self.subTest(page):
                text = shown(page)
                self.assertLessEqual(max(map(len, text.splitlines())), 80)
                self.assertNotRegex(text, "\\w\N{HYPHEN}\n")

    def test_whatis_can_read_its_name(self):
        for page in PAGES:
            self.assertIn(f'"{Path(page).stem} - ', output_of("lexgrog", BUILD / "man" / page))

    def test_its_date_is_source_date_epoch(self):
        words = [ROOT / "man/roff.sh", "scdoc", ROOT / "man/ratemap.1.scd"]
        page = output_of(*words, env=os.environ | {"SOURCE_DATE_EPOCH": "86400"})
        self.assertEqual(re.findall(r"\d{4}-\d\d-\d\d", page), ["1970-01-02"])

    def test_man_finds_it_and_every_function_once_installed(self):
        install = ["meson", "install", "-C", BUILD, "--no-rebuild", "--tags", "man"]
        output_of(*install, "--destdir", self.folder)
        top = next(self.folder.rglob("man3")).parent

        def found(*words):
            paths = output_of("man", "--manpath", top, "--where", *words, env=self.environment)
            return [str(Path(path).resolve().relative_to(top.resolve())) for path in paths.split()]

        functions = re.findall(r"(ratemap_\w+);", (ROOT / "lib/ratemap.map").read_text())
        self.assertIn("ratemap_check", functions)
        self.assertEqual(found(*functions), ["man3/ratemap.3"] * len(functions))
        self.assertEqual(len(list(top.glob("man3/*"))), len(functions) + 1)
        self.assertEqual(found("ratemap", "ratemap.ini"), ["man1/ratemap.1", "man5/ratemap.ini.5"])


class Command(Case):
    def test_it_has_the_commands_and_options_of_the_help_and_no_others(self):
        common = common_options()
        listed = "\n".join(parts(section("ratemap.1", "OPTIONS"), 7))
        self.assertEqual(long_options(listed), common | {"--version"})

        entries = parts(section("ratemap.1", "COMMANDS"), 7)
        usages = {
            usage.split()[0]: dict(re.findall(r"\[(--[\w-]+)\s*([^]]*)\]", usage))
            for usage in entries
            if usage[0].islower()
        }
        own = {
            command: {key: value for key, value in options_of(command).items() if key not in common}
            for command in commands()
        }
        self.assertEqual(usages, own)
        self.assertEqual(
            long_options(shown("ratemap.1")), common.union({"--version"}, *own.values())
        )

    def test_its_examples_run(self):
        policies = examples("ratemap.ini.5")[0].replace("= shop", f"= {self.region}")
        self.assertIn(str(self.region), policies)
        (self.folder / "limits.ini").write_text(policies)
        shutil.copy(ROOT / "docs/examples/access.log", self.folder)
        script = [
            "exec 2>&1",
            "user=-alice",
            "fetch_page() { touch fetched; }",
            "try_login() { touch tried; }",
            *examples("ratemap.1"),
            "ratemap peek --json login -- $user",
        ]
        printed = output_of("sh", "-euc", "\n".join(script), cwd=self.folder, env=self.environment)

        self.assertEqual(json.loads(printed.splitlines()[-1])["remaining"], 10)
        for made in ("report.html", "fetched", "tried"):
            self.assertTrue((self.folder / made).exists(), made)


class PolicyFile(Case):
    def write(self, text):
        (self.folder / "file.ini").write_text(text)
        return self.folder / "file.ini"

    def choices_in_the_error_for(self, text):
        words = [RATEMAP, "validate", "-c", self.write(text + "\n[policy q]\nlimit = 1/s")]
        error = subprocess.run(words, capture_output=True, text=True, check=False).stderr
        return set(re.split(", | or ", re.search(r"; (?:write|this section takes) (.*)", error)[1]))

    def sections(self):
        """Returns the description of each key, by section."""
        return {
            title: {
                key: " ".join(text.split())
                for lines, text in parts(body, 7).items()
                for key in re.findall(r"^ *(\w+) = ", lines, re.MULTILINE)
            }
            for title, body in parts(section("ratemap.ini.5", "SECTIONS"), 3).items()
        }

    def test_it_has_the_sections_and_keys_that_the_parser_takes_and_no_others(self):
        sections = self.sections()
        self.assertEqual(set(sections), self.choices_in_the_error_for("[unknown]"))
        for title, keys in sections.items():
            with self.subTest(title):
                self.assertEqual(set(keys), self.choices_in_the_error_for(f"{title}\nunknown = 1"))

    def test_it_has_every_algorithm(self):
        keys = parts(parts(section("ratemap.ini.5", "SECTIONS"), 3)["[policy NAME]"], 7)
        listed = {title for title in parts(keys["algorithm = ALGORITHM"], 11) if " " not in title}
        self.assertEqual(listed, self.choices_in_the_error_for("[policy p]\nalgorithm = unknown"))

    def test_every_key_is_required_or_has_a_default(self):
        for keys in self.sections().values():
            for key, text in keys.items():
                self.assertRegex(text, "Required|Default: ", key)

    def test_stating_a_default_changes_nothing(self):
        file = {
            "[ratemap]": f"region = {self.region}",
            "[http]": "",
            "[redis]": f"url = unix://{self.folder}/absent",
            "[policy NAME]": "limit = 5/s",
            "[policy window]": "limit = 5/s\nalgorithm = fixed-window",
            "[policy permits]": "limit = 5\nalgorithm = concurrency\nmax_wait = 1s",
            "[policy shared]": "limit = 5/s\nscope = cluster",
            "[policy quota]": "limit = 5/month\nban = 1h",
            "[route NAME]": "match = /\napply = NAME",
            "[descriptor NAME]": "domain = edge\nmatch = user\napply = NAME",
        }
        homes = {"align": "[policy window]"} | dict.fromkeys(
            ["hold", "max_waiters"], "[policy permits]"
        )
        homes |= dict.fromkeys(["lease", "overdraft", "on_unreachable"], "[policy shared]")
        homes |= dict.fromkeys(["timezone", "ban_scope"], "[policy quota]")

        def changes(home, line, *options):
            text = "".join(f"{title}\n{file[title]}\n{line * (title == home)}\n" for title in file)
            printed = output_of(RATEMAP, "apply", "--json", "-c", self.write(text), *options)
            return json.loads(printed)["changes"]

        changes(None, "")
        for title, keys in self.sections().items():
            defaults = [
                (key, found[1])
                for key, text in keys.items()
                if (found := re.search(r"Default: (?!none|N\b)([\w-]+)[.,]", text))
            ]
            self.assertTrue(defaults or all("Required" in text for text in keys.values()), title)
            for key, value in defaults:
                with self.subTest(key):
                    line = f"{key} = {value}"
                    self.assertEqual(changes(homes.get(key, title), line, "--dry-run"), [])
        self.assertNotEqual(changes("[redis]", "prefix = another", "--dry-run"), [])

    def test_its_limits_match_the_manual(self):
        manual = (ROOT / "docs/reference/policy-file.md").read_text().split("\n## Limits\n")[1]
        figure = r"\d(?:[\d,^]*\d)?"
        self.assertEqual(
            sorted(re.findall(figure, section("ratemap.ini.5", "LIMITS"))),
            sorted(re.findall(figure, manual.split("\n## ")[0])),
        )

    def test_its_examples_are_valid(self):
        files = examples("ratemap.ini.5")
        self.assertTrue(files)
        for text in files:
            output_of(RATEMAP, "validate", "-c", self.write(text))


class Library(unittest.TestCase):
    def test_it_has_every_declaration_of_the_header(self):
        def squeezed(text):
            return re.sub(r"/\*.*?\*/|RATEMAP_API|\s", "", text, flags=re.DOTALL)

        page = squeezed(shown("ratemap.3"))
        code = HEADER[HEADER.index("visibility") : HEADER.rindex("#ifdef")].split("\n", 1)[1]
        for declarations in re.split(r"\n\n(?! )", code):
            self.assertIn(squeezed(declarations), page)

    def test_it_has_every_comment_of_the_header(self):
        def letters(text):
            return re.sub(r"[\s`*•:.-]", "", text.lower())

        page = letters(shown("ratemap.3"))
        for comment in re.findall(r"/\*(.*?)\*/", HEADER, re.DOTALL):
            for paragraph in comment.split("\n *\n"):
                self.assertIn(letters(paragraph), page)

    def test_a_comment_appears_under_the_declaration_that_it_describes(self):
        entries = parts(section("ratemap.3", "OPENING"), 7)
        self.assertIn("Look a policy up", next(entries[k] for k in entries if "ratemap_find(" in k))
