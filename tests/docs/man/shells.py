"""Real shells with the completions loaded. `offers` returns the completions of the last word."""

import os
import select
import shlex
import subprocess
import tty

from harness import ROOT, output_of

COMPLETIONS = ROOT / "completions"
BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"


class Terminal:
    """An interactive shell in which Tab inserts every match, and ^T prints and clears the line."""

    def __init__(self, words, folder, environment):
        self.keyboard, screen = os.openpty()
        tty.setraw(screen)
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", *words],
            stdin=screen,
            stdout=screen,
            stderr=screen,
            cwd=folder,
            env=environment | {"TERM": "dumb"},
        )
        os.close(screen)

    def close(self):
        self.shell.kill()
        self.shell.wait()
        os.close(self.keyboard)

    def completed(self, line, after=""):
        os.write(self.keyboard, (line + after + "\x02" * len(after) + "\t\x14").encode())
        shown = b""
        while b"\x1f" not in shown:
            if not select.select([self.keyboard], [], [], 120)[0]:
                raise AssertionError(f"the shell hangs after {shown}")
            shown += os.read(self.keyboard, 4096)
        return shown[shown.index(b"\x1e") + 1 : shown.index(b"\x1f")].decode()

    def offers(self, line):
        result = self.completed(line)
        if result == line:
            return []
        return sorted(shlex.split(result[line.rindex(" ") :]))


class Bash(Terminal):
    def __init__(self, folder, environment):
        setup = folder / ".bashrc"
        setup.write_text(rf"""
            source {BASH_COMPLETION}
            source {shlex.quote(str(COMPLETIONS / "ratemap.bash"))}
            show() {{ printf '\036%s\037' "$READLINE_LINE"; READLINE_LINE=; }}
            bind '"\t": insert-completions'
            bind -x '"\C-t": show'
        """)
        super().__init__(["bash", "--rcfile", setup], folder, environment | {"INPUTRC": os.devnull})


class Zsh(Terminal):
    def __init__(self, folder, environment):
        (folder / ".zshrc").write_text(rf"""
            fpath=({shlex.quote(str(COMPLETIONS))} $fpath)
            autoload -U compinit && compinit -u -D
            unsetopt auto_list
            zstyle ':completion:*' insert-tab false
            all() {{ _main_complete; compstate[insert]=all }}
            show() {{ printf '\036%s\037' $BUFFER; BUFFER= }}
            zle -C all complete-word all
            zle -N show
            bindkey -e '\t' all '^T' show
        """)
        super().__init__(["zsh", "--no-globalrcs"], folder, environment | {"ZDOTDIR": str(folder)})


class Fish:
    def __init__(self, folder, environment):
        self.settings = {"cwd": folder, "env": environment}

    def close(self):
        pass

    def offers(self, line):
        script = "source $argv[1]; complete --do-complete=$argv[2]"
        words = ["fish", "--no-config", "-c", script, COMPLETIONS / "ratemap.fish", line]
        return sorted(row.split("\t")[0] for row in output_of(*words, **self.settings).splitlines())
