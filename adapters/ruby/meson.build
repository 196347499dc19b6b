# RubyGems installs the extension; see ext/extconf.rb.
ruby_headers = run_command(
  find_program('ruby', native: true),
  '-rrbconfig',
  '-e',
  'puts RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir")',
  check: true,
).stdout().strip().split('\n')
if not import('fs').exists(ruby_headers[0] / 'ruby.h')
  error('there is no ruby.h in', ruby_headers[0] + '; on Debian, install ruby-dev')
endif

extension = shared_module(
  'native',
  files('ext/decision.c', 'ext/headers.c', 'ext/native.c', 'ext/request.c', 'ext/worker.c'),
  c_args: ['-isystem', ruby_headers[0], '-isystem', ruby_headers[1]],
  dependencies: module_dep,
  gnu_symbol_visibility: 'hidden',
  name_prefix: '',
)
alias_target('ruby', extension)
