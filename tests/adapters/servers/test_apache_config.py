"""How `apache2 -t` and a server start handle valid and invalid configurations."""

import json

from apache_server import MODULE, STOCK_MODULES, Event
from harness import BUILD, Site, exported_symbols, hourly

BAD_FILE = "[policy ten]\nlimit = plenty"

MISTAKES = {
    "Ratemap": "Ratemap takes POLICY [key=EXPR]",
    "Ratemap tne": "there is no [policy tne] in",
    "<If true>\nRatemap tne\n</If>": "there is no [policy tne] in",
    "Ratemap ten burst=5": 'has no option "burst=5"',
    "Ratemap ten key=a key=b": '"key=b" repeats an option',
    "Ratemap ten key=": "an empty key",
    "Ratemap ten key=" + "k" * 4096: "key is too long",
    "Ratemap ten key=%{NO_SUCH_THING}": "cannot parse the key",
    "Ratemap %{HTTP:X": "cannot parse the policy",
    "Ratemap ten cost=-1": 'cost "-1" is not a non-negative number',
    "Ratemap ten cost=nan": 'cost "nan" is not a non-negative number',
    "Ratemap ten cost=": 'cost "" is not a non-negative number',
    "Ratemap ten after=lunch": "after= has an invalid value; write after=auth",
    "Ratemap routes key=a": "Ratemap routes takes no options",
    "Ratemap ten\nRatemap routes": "cannot share a section",
    "Ratemap routes\nRatemap ten": "cannot share a section",
    "Ratemap off\nRatemap ten": "Ratemap off conflicts with",
    "Ratemap routes\nRatemap Off": "Ratemap off conflicts with",
    "Ratemap ten\n" * 17: "at most 16 policies",
    "RatemapStatus 200": '"200" is not an error status',
    "RatemapStatus 444": '"444" is not an error status',
    "RatemapStatus 429x": '"429x" is not an error status',
    "RatemapOnError maybe": "write allow or deny",
    "RatemapConfig other.ini": "is given twice",
    "<VirtualHost *>\nRatemapConfig other.ini\n</VirtualHost>": "cannot occur within <VirtualHost>",
}


class Configuration(Site):
    def setUp(self):
        super().setUp()
        self.configure(hourly("ten"))
        self.server = Event(self, directives="Ratemap ten")

    def assert_fails(self, done, cause):
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn(cause, done.stderr)

    def test_each_mistake_in_a_directive_is_named(self):
        for directives, cause in MISTAKES.items():
            with self.subTest(directives[:60]):
                self.server.directives = directives
                self.assert_fails(self.server.run("-t"), cause)

    def test_a_limit_needs_a_policy_file_and_a_module_that_is_only_loaded_does_not(self):
        self.server.policy_file_directive = ""
        self.assert_fails(self.server.run("-t"), "add RatemapConfig FILE")
        self.assert_fails(self.server.run(), "add RatemapConfig FILE")
        self.server.directives = "Ratemap off"
        self.assertEqual(self.server.start().ask().status, 200)

    def test_a_config_test_creates_no_region_and_changes_no_live_policy(self):
        self.assertEqual(self.server.run("-t").returncode, 0)
        self.assertFalse(self.region.exists())
        self.server.start()
        self.configure(hourly("ten", 99))
        self.assertEqual(self.server.run("-t").returncode, 0)
        self.assertEqual(self.server.ask().headers["X-RateLimit-Limit"], "10")

    def test_a_bad_file_fails_a_config_test_even_with_a_live_region(self):
        self.ratemap("apply")
        self.configure(BAD_FILE)
        done = self.server.run("-t")
        self.assert_fails(done, "plenty")
        self.assertRegex(done.stderr, r"limits\.ini:\d+: ")

    def test_a_start_fails_on_a_bad_or_missing_file_without_a_live_region(self):
        self.configure(BAD_FILE)
        self.assert_fails(self.server.run(), "plenty")
        self.assertIn("there are no policies to enforce", self.server.log())
        self.config.unlink()
        self.assert_fails(self.server.run(), str(self.config))

    def test_a_start_with_an_unknown_policy_fails_before_it_creates_a_region(self):
        self.server.directives = "Ratemap tne"
        self.assert_fails(self.server.run(), "there is no [policy tne] in")
        self.assertFalse(self.region.exists())

    def test_a_start_on_a_bad_file_uses_the_live_region_and_logs_why(self):
        self.ratemap("apply")
        self.configure(BAD_FILE)
        self.assertEqual(self.server.start().statuses(20), {200: 10, 429: 10})
        self.assertRegex(self.server.log(), "keeping the live policies: .*plenty")

    def test_a_bad_file_does_not_keep_the_server_from_being_stopped(self):
        self.server.start()
        self.configure(BAD_FILE)
        self.assertEqual(self.server.run("-k", "stop").returncode, 0)
        self.assertEqual(self.server.process.wait(60), 0)

    def test_a_relative_policy_file_is_under_the_server_root(self):
        self.config.rename(self.server.folder / "here.ini")
        self.server.policy_file_directive = "RatemapConfig here.ini"
        self.assertEqual(self.server.start().ask().headers["X-RateLimit-Limit"], "10")

    def test_the_module_has_the_usual_names_for_loglevel_and_ifmodule(self):
        self.server.directives = """
            LogLevel ratemap:info
            <IfModule mod_ratemap.c>
                Ratemap ten cost=11
            </IfModule>
        """
        self.assertEqual(self.server.start().ask().status, 429)
        self.assertRegex(self.server.log(), r"\[ratemap:info\].*denied by policy ten: too-costly")

    def test_an_htaccess_file_cannot_turn_a_limit_off(self):
        self.server.directives += "\n<Directory />\nAllowOverride All\n</Directory>"
        self.server.publish("own/.htaccess", "Ratemap off\n")
        self.assertEqual(self.server.start().ask("/own/").status, 500)
        self.assertIn("Ratemap not allowed here", self.server.log())

    def test_the_module_exports_one_name_and_installs_in_the_apache_module_folder(self):
        self.assertEqual(exported_symbols(MODULE), ["ratemap_module"])
        installed = json.loads((BUILD / "meson-info/intro-installed.json").read_text())
        self.assertEqual(installed[str(MODULE)], f"{STOCK_MODULES}/mod_ratemap.so")
