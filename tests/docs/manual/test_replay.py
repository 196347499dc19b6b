"""Runs the manual's examples of `replay --log-format` and `suggest`."""

import shutil

from harness import Case, runs
from pages import EXAMPLES


class LogFormat(Case):
    @runs("how-to/replay.md", "Other formats", "sh")
    def test_each_command_reads_its_log(self, script):
        line = '192.0.2.7 [10/Oct/2025:12:00:00 +0000] "shop.example" "GET /a HTTP/1.1" 200\n'
        files = {
            "limits.ini": "[policy p]\nlimit = 1/m\n[route r]\nmatch = GET /a\napply = p by ip\n",
            "apache2.conf": 'LogFormat "%h" short\nLogFormat "%h %t \\"%V\\" \\"%r\\" %>s" proxy\n',
            "nginx.log": line * 2,
            "apache.log": line * 2,
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
        self.assertEqual(self.shell(script).count("2 requests: 1 allowed, 1 denied"), 2)


class Suggest(Case):
    @runs("how-to/replay.md", "Suggesting a policy file", "console")
    def test_the_documented_file_is_written_and_is_valid(self, session):
        shutil.copy(EXAMPLES / "access.log", self.folder)
        self.run_session(session)
        self.ratemap("validate", "--strict")
