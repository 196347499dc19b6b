# Node-API is stable, so the addon also loads in other versions than the one that it is built with.
# npm installs it; see install.js.
node_headers = run_command(
  find_program('node', native: true),
  '-p',
  'path.join(process.execPath, "../../include/node")',
  check: true,
).stdout().strip()
if not import('fs').exists(node_headers / 'node_api.h')
  error('there is no node_api.h in', node_headers + '; on Debian, install libnode-dev')
endif

addon = shared_module(
  'ratemap',
  files('native/calls.c', 'native/check.c', 'native/counter.c', 'native/headers.c'),
  files('native/module.c', 'native/values.c', 'native/worker.c'),
  c_args: ['-isystem', node_headers, '-DNAPI_VERSION=8'] + cc.get_supported_arguments('-fno-plt'),
  dependencies: module_dep,
  gnu_symbol_visibility: 'hidden',
  name_prefix: '',
  name_suffix: 'node',
)
alias_target('node', addon)
