# One library is built for each Lua. Its name has the version, and ratemap/native.lua loads it.
luas = []
if get_option('lua_include') != ''
  luas += declare_dependency(compile_args: ['-isystem', get_option('lua_include')])
else
  foreach names : [['luajit'], ['lua5.3', 'lua-5.3']]
    lua = dependency(names, required: false, include_type: 'system')
    if lua.found()
      luas += lua.partial_dependency(compile_args: true)
    endif
  endforeach
endif
if luas.length() == 0
  error('there are no Lua headers; on Debian, install liblua5.3-dev or libluajit2-5.1-dev')
endif

lua_modules = []
foreach lua : luas
  number = cc.get_define('LUA_VERSION_NUM', prefix: '#include <lua.h>', dependencies: lua).to_int()
  version = '@0@.@1@'.format(number / 100, number % 100)
  name = 'native' + version.replace('.', '')
  lua_modules += shared_module(
    name,
    files(
      'native/decision.c',
      'native/headers.c',
      'native/keys.c',
      'native/module.c',
      'native/request.c',
    ),
    c_args: '-DLUAOPEN=luaopen_ratemap_' + name,
    dependencies: [module_dep, lua],
    gnu_symbol_visibility: 'hidden',
    name_prefix: '',
    install: true,
    install_dir: get_option('libdir') / 'lua' / version / 'ratemap',
  )
  install_data('ratemap.lua', install_dir: get_option('datadir') / 'lua' / version)
  install_subdir('ratemap', install_dir: get_option('datadir') / 'lua' / version)
endforeach
alias_target('lua', lua_modules)
