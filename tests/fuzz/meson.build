cli_sources = meson.project_source_root() / 'tools/cli'

line_sources = ['replay/gzip_input.c', 'replay/line_reader.c', 'replay/quoted_string.c']
parser_sources = [
  'replay/format_apache.c',
  'replay/format_config.c',
  'replay/format_match.c',
  'replay/format_w3c.c',
  'replay/known_formats.c',
  'replay/log_entry.c',
  'replay/log_format.c',
  'replay/log_json.c',
  'replay/log_parser.c',
  'replay/log_response.c',
  'replay/log_text.c',
  'replay/timestamp.c',
]

# Each target lists the files of tools/cli that it needs.
targets = {
  'arguments': ['arguments.c', 'number.c', 'serve/listen.c', 'output.c'],
  'catalog': [],
  'definitions': [],
  'escaping': ['json.c', 'number.c', 'output.c'],
  'event_lines': line_sources + ['number.c', 'replay/event_line.c'],
  'json_scan': ['replay/quoted_string.c'],
  'log_lines': line_sources + parser_sources + ['suggest/path.c'],
  'numbers': ['number.c'],
  'policy_file': [],
  'query': ['policy_list.c', 'serve/query.c', 'output.c'],
  'record_file': [],
  'request_body': [],
  'route_match': [],
  'shared_records': [],
  'time_zone': [],
}
if has_envoy
  targets += {
    'grpc': ['cluster_status.c', 'output.c', 'serve/limiter.c', 'serve/waiting.c'],
  }
endif

foreach name, needs : targets
  sources = [name + '.c']
  foreach source : needs
    sources += cli_sources / source
  endforeach

  # Without libFuzzer there is no main(), so build a library, which still catches compiler warnings.
  build_target(
    name,
    sources,
    target_type: get_option('fuzz') ? 'executable' : 'static_library',
    dependencies: [internal_dep, dependency('json-c'), dependency('libevent'), dependency('zlib')] + (
      name == 'grpc' ? [grpc_dep] : []
    ),
    include_directories: include_directories('../../tools/cli'),
    implicit_include_directories: false,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
