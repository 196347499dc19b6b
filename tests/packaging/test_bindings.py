"""Installs the npm package, the gem and the rock on a bare system, and uses them elsewhere."""

import unittest

from machine import CHECKOUT, Machine
from manual_steps import LEAVE_CHECKOUT, pages, prints, steps_of, write

OUTPUT = 'true 2 "3/m";q=3;w=60\n'

NODE_STORE = """
const store = new (require("ratemap/express").RatemapStore)();
store.init({ windowMs: 3600000 });
store.increment("k").then((hits) => console.log(hits.totalHits));
"""
RUBY_STORE = 'require "ratemap"; puts Ratemap::Store.new.increment("k", 1, expires_in: 3600)'


class Bindings(unittest.TestCase):
    def installs(self, language, fence, run, example, store):
        page = f"docs/how-to/{language}.md"
        pack, install = steps_of(page, "Install")
        (policies,), (limiter,) = (
            pages.blocks(page, None, "ini"),
            pages.blocks(page, "Limiter", fence),
        )
        Machine().clone().run(
            "export npm_config_offline=true npm_config_update_notifier=false",
            pack,
            LEAVE_CHECKOUT,
            f"rm -r {CHECKOUT}",
            install,
            write("limits.ini", policies.text),
            write(example, limiter.text),
            prints(f"{run} {example}", OUTPUT),
            write("store", store),
            prints(f"{run} store; {run} store", "1\n2\n"),
        )

    def test_npm_installs_the_tarball(self):
        self.installs("node", "js", "node", "example.mjs", NODE_STORE)

    def test_gem_installs_the_gem(self):
        self.installs("ruby", "ruby", "ruby", "example.rb", RUBY_STORE)

    def test_luarocks_installs_the_module_for_both_luas(self):
        page = "docs/how-to/openresty.md"
        (install,), (policies,) = steps_of(page, "Install"), pages.blocks(page, None, "ini")
        (limiter,) = pages.blocks(page, "Limiter", "lua")
        Machine().clone().run(
            install,
            "apt-get install --no-install-recommends luajit libluajit-5.1-dev lua5.1",
            "luarocks --lua-version 5.1 make LUA_INCDIR=/usr/include/luajit-2.1",
            LEAVE_CHECKOUT,
            f"rm -r {CHECKOUT}; mkdir /etc/ratemap",
            write("/etc/ratemap/limits.ini", policies.text),
            write("example.lua", limiter.text),
            prints(
                "lua5.3 example.lua; luajit example.lua | cut -f2",
                OUTPUT.replace(" ", "\t") + "1\n",
            ),
        )
