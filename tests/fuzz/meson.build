cli_sources = meson.project_source_root() / 'tools/cli'

line_sources = ['replay/input.c', 'replay/lines.c', 'replay/quoted.c']
entry_sources = ['replay/combined.c', 'replay/entry.c', 'replay/json_line.c', 'replay/timestamp.c']

# Each target, and the sources of the command that it needs.
targets = {
  'arguments': ['arguments.c', 'number.c', 'serve/listen.c', 'text.c'],
  'catalog': [],
  'event_lines': line_sources + ['number.c', 'replay/event.c'],
  'json_scan': ['replay/quoted.c'],
  'log_lines': line_sources + entry_sources,
  'numbers': ['number.c'],
  'policy_file': [],
  'query': ['policies.c', 'serve/query.c', 'text.c'],
  'request': [],
  'text': ['json.c', 'number.c', 'text.c'],
}
foreach name, needs : targets
  sources = [name + '.c']
  foreach source : needs
    sources += cli_sources / source
  endforeach

  # Without libFuzzer there is no main, but the warnings still count.
  build_target(
    name,
    sources,
    target_type: get_option('fuzz') ? 'executable' : 'static_library',
    dependencies: [internal_dep, dependency('json-c'), dependency('libevent'), dependency('zlib')],
    include_directories: include_directories('../../tools/cli'),
    implicit_include_directories: false,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
