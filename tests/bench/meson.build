test(
  'bench-numbers',
  executable(
    'numbers',
    'cluster_math.c',
    'runner_math.c',
    '../../bench/cluster/load.c',
    '../../bench/cluster/overshoot.c',
    objects: runner.extract_objects('runner/arguments.c', 'runner/support.c', 'runner/traffic.c'),
    include_directories: bench_includes,
    dependencies: [dependency('criterion'), cc.find_library('m')],
  ),
  env: environment,
  timeout: 300,
)

test(
  'bench',
  find_program('python3'),
  args: ['-B', '-m', 'unittest', 'discover', 'tests/bench'],
  workdir: meson.project_source_root(),
  env: environment + {'BUILD': meson.project_build_root()},
  depends: [bench_programs, cli],
  timeout: 300,
)
