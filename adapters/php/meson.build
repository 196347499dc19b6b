php_config = find_program('php-config')
php_version = run_command(php_config, '--version', check: true).stdout().strip()
if php_version.version_compare('<8.2')
  error('the extension needs PHP 8.2 or later, but php-config reports ' + php_version)
endif

php_arguments = [
  '-DZEND_ENABLE_STATIC_TSRMLS_CACHE=1',
  '-DEXTENSION_VERSION="@0@"'.format(meson.project_version()),
]
foreach flag : run_command(php_config, '--includes', check: true).stdout().split()
  php_arguments += '-isystem' + flag.substring(2)
endforeach

php_extension = shared_module(
  'ratemap',
  files(
    'decision.c',
    'errors.c',
    'given_request.c',
    'guard.c',
    'header_lines.c',
    'limiter.c',
    'listings.c',
    'module.c',
    'permits.c',
    'records.c',
    'refusal.c',
    'request.c',
    'response.c',
    'results.c',
    'settlements.c',
    'workers.c',
  ),
  name_prefix: '',
  c_args: php_arguments,
  dependencies: module_dep,
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: run_command(php_config, '--extension-dir', check: true).stdout().strip(),
)

install_data('ratemap.stub.php', install_dir: get_option('datadir') / 'ratemap')
