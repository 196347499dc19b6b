rockspec_format = "3.0"
package = "ratemap"
version = "scm-1"
source = { url = "git+file://." }
description = {
  summary = "Exact, lock-free rate limits for HAProxy, OpenResty and other Lua programs",
  license = "MIT",
}
supported_platforms = { "linux" }
dependencies = { "lua >= 5.1, < 5.5" }
build = {
  type = "command",
  build_command = [[
    rm -rf build/rock &&
    meson setup build/rock -Dlua=enabled -Dlua_include='$(LUA_INCDIR)' -Ddebug=false \
      -Dcli=disabled -Dman=disabled -Dtests=disabled &&
    meson compile -C build/rock lua
  ]],
  install_command = [[
    mkdir -p '$(LUADIR)' '$(LIBDIR)/ratemap' &&
    cp -R adapters/lua/ratemap.lua adapters/lua/ratemap '$(LUADIR)' &&
    cp build/rock/adapters/lua/*.so '$(LIBDIR)/ratemap'
  ]],
  copy_directories = {},
}
