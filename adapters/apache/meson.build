apxs = find_program('apxs', 'apxs2')
apache_includes = include_directories(
  run_command(apxs, '-q', 'INCLUDEDIR', check: true).stdout().strip(),
  is_system: true,
)

# Do not link APR, because Apache has already loaded it.
apr = []
foreach name : ['apr-1', 'apr-util-1']
  apr += dependency(name, include_type: 'system').partial_dependency(compile_args: true)
endforeach

shared_module(
  'mod_ratemap',
  files(
    'body.c',
    'check.c',
    'delay.c',
    'directives.c',
    'drain.c',
    'headers.c',
    'lifecycle.c',
    'mod_ratemap.c',
    'request.c',
    'response.c',
    'settle.c',
  ),
  name_prefix: '',
  dependencies: [module_dep, apr],
  include_directories: apache_includes,
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: run_command(apxs, '-q', 'LIBEXECDIR', check: true).stdout().strip(),
)
