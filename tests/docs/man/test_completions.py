"""The bash, zsh and fish completions."""

import os
import shutil
import unittest
from pathlib import Path

import shells
from harness import Case, commands, common_options, options_of

POLICIES = ["api.read", "api.write", "login"]


class EveryShell:
    def setUp(self):
        super().setUp()
        (self.folder / "limits.ini").write_text(
            f"[ratemap]\nregion = {self.region}\n"
            + "".join(f"[policy {name}]\nlimit = 1/s\n" for name in POLICIES)
            + "; [policy old]\n[route site]\nmatch = /*\napply = login\n"
        )
        (self.folder / "my own.ini").write_text(" [ POLICY own ] ; mine\r\nlimit=1/s", "utf-16")
        self.shell = self.start()

    def start(self, **variables):
        shell = self.shell_class(self.folder, self.environment | variables)
        self.addCleanup(shell.close)
        return shell

    def offers(self, line, expected):
        with self.subTest(line):
            self.assertEqual(self.shell.offers(line), expected)

    def long_options(self, line):
        return {word.removesuffix("=") for word in self.shell.offers(line + " --")}

    def test_the_commands_match_the_help(self):
        self.offers("ratemap ", commands())
        self.offers("ratemap --json -c limits.ini ", commands())
        self.offers("ratemap -c check ref", ["refund"])

    def test_each_command_has_the_options_of_its_help(self):
        self.assertEqual(self.long_options("ratemap"), common_options() | {"--version"})
        for command in commands():
            with self.subTest(command):
                self.assertEqual(self.long_options(f"ratemap {command}"), set(options_of(command)))

    def test_an_option_gets_files_only_if_its_value_is_one(self):
        for command in commands():
            for option, value in options_of(command).items():
                if value:
                    files = ["limits.ini"] if value == "FILE" else []
                    self.offers(f"ratemap {command} {option} lim", files)
        self.offers("ratemap -c lim", ["limits.ini"])
        self.offers("ratemap stats --config=lim", ["--config=limits.ini"])

    def test_only_replay_suggest_and_save_take_files(self):
        self.offers("ratemap save lim", ["limits.ini"])
        self.offers("ratemap replay a.log --decisions lim", ["limits.ini"])
        self.offers("ratemap suggest a.log lim", ["limits.ini"])
        for command in set(commands()) - {"replay", "suggest", "save"}:
            self.offers(f"ratemap {command} lim", [])

    def test_policies_come_from_the_file_however_it_is_named(self):
        for config in ("-c limits.ini", "-climits.ini", "--config=limits.ini", "-c ~/limits.ini"):
            self.offers(f"ratemap check {config} ", POLICIES)
            self.offers(f"ratemap {config} check ", POLICIES)
        for config in ("'my own.ini'", '"my own.ini"', r"my\ own.ini"):
            self.offers(f"ratemap check --config {config} ", ["own"])

    def test_the_variable_names_the_file_unless_an_option_does(self):
        self.shell = self.start(RATEMAP_CONFIG="my own.ini")
        self.offers("ratemap check ", ["own"])
        self.offers("ratemap check -c limits.ini ", POLICIES)

    def test_a_policy_is_offered_only_where_one_is_expected(self):
        for command in (
            "check",
            "peek",
            "charge",
            "refund",
            "reset",
            "override",
            "overrides",
            "grant",
        ):
            self.offers(f"ratemap {command} -c limits.ini lo", ["login"])
            self.offers(f"ratemap {command} -c limits.ini login lo", [])
        self.offers("ratemap check -c limits.ini --cost 2 --wait lo", ["login"])
        self.offers("ratemap check -c limits.ini -- lo", ["login"])
        self.offers("ratemap check -c limits.ini --cost lo", [])
        self.offers("ratemap stats -c limits.ini lo", [])
        self.offers("ratemap replay -c limits.ini --policy ", POLICIES)
        for command in ("ban", "unban", "bans", "denials"):
            self.offers(f"ratemap {command} -c limits.ini --policy lo", ["login"])
            self.offers(f"ratemap {command} -c limits.ini --policy a,lo", [])

    def test_a_list_of_policies_continues_after_a_comma(self):
        self.offers("ratemap check -c limits.ini login,api.r", ["login,api.read"])
        self.offers("ratemap check -c limits.ini a,b,lo", ["a,b,login"])
        self.offers("ratemap replay -c limits.ini --policy a,lo", ["a,login"])
        self.offers("ratemap replay -c limits.ini --policy=a,lo", ["--policy=a,login"])
        self.offers("ratemap peek -c limits.ini login,api.r", [])

    def test_a_file_that_cannot_be_used_gives_no_policies(self):
        os.mkfifo(self.folder / "pipe")
        (self.folder / "bad.ini").write_text("[policy login]\n")
        for config in ("", "-c absent.ini", "-c bad.ini", "-c pipe", "-c ."):
            self.offers(f"ratemap check {config} ", [])

    def test_no_region_is_created(self):
        self.offers("ratemap check -c limits.ini ", POLICIES)
        self.assertFalse(self.region.exists())

    def test_completion_never_evaluates_the_command_line(self):
        code = "$(mark)"
        (self.folder / "mark").write_text(f"#!/bin/sh\ntouch {self.folder}/ran\n")
        (self.folder / "mark").chmod(0o700)
        self.shell = self.start(PATH=f"{self.folder}:{self.environment['PATH']}")
        (self.folder / "code.ini").write_text(f"[policy {code}]\nlimit = 1/s\n")
        self.shell.offers("ratemap check -c code.ini ")
        for word in (code, f'"{code}"', f"'{code}", f"~/{code}", f"a[{code}]"):
            for line in ("{}", "--{}", "{} ", "-c {}", "check -c {} ", "check -c limits.ini {},"):
                self.type("ratemap " + line.format(word))
        self.assertFalse((self.folder / "ran").exists())

    def type(self, line):
        self.shell.offers(line)


class OnATerminal(EveryShell):
    def type(self, line):
        self.shell.completed(line)

    def test_the_file_may_be_named_after_the_cursor(self):
        line = self.shell.completed("ratemap check lo", after=" alice -c limits.ini")
        self.assertEqual(line.split(), ["ratemap", "check", "login", "alice", "-c", "limits.ini"])


@unittest.skipUnless(Path(shells.BASH_COMPLETION).exists(), "bash-completion is not installed")
class Bash(OnATerminal, Case):
    shell_class = shells.Bash


@unittest.skipUnless(shutil.which("zsh"), "zsh is not installed")
class Zsh(OnATerminal, Case):
    shell_class = shells.Zsh


@unittest.skipUnless(shutil.which("fish"), "fish is not installed")
class Fish(EveryShell, Case):
    shell_class = shells.Fish
