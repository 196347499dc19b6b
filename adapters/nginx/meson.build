nginx_copy = meson.current_build_dir() / 'source'
nginx_source = meson.project_source_root() / get_option('nginx_source')
nginx_configured = run_command(files('configure.sh'), nginx_source, nginx_copy, check: false)
if nginx_configured.returncode() != 0
  error('cannot configure nginx:', nginx_configured.stderr())
endif

nginx_arguments = cc.get_supported_arguments('-fno-plt')
foreach folder : [
  'objs',
  'src/core',
  'src/event',
  'src/event/modules',
  'src/event/quic',
  'src/http',
  'src/http/modules',
  'src/http/v2',
  'src/http/v3',
  'src/os/unix',
]
  nginx_arguments += '-isystem' + nginx_copy / folder
endforeach
nginx_dep = declare_dependency(compile_args: nginx_arguments)

shared_module(
  'ngx_http_ratemap_module',
  'body.c',
  'directives.c',
  'drain.c',
  'exports.c',
  'headers.c',
  'lifecycle.c',
  'module.c',
  'permits.c',
  'refusal.c',
  'request.c',
  'response.c',
  'return_directive.c',
  'settle.c',
  'suspend.c',
  'upstream.c',
  'variables.c',
  name_prefix: '',
  dependencies: [module_dep, nginx_dep],
  install: true,
  install_dir: 'lib/nginx/modules',
)

if has_bench
  shared_module(
    'stopwatch',
    meson.project_source_root() / 'bench/nginx/stopwatch.c',
    name_prefix: '',
    include_directories: bench_includes,
    dependencies: nginx_dep,
  )
endif
