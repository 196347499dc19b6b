# Criterion reports a sanitizer's finding only if the process aborts.
environment = {
  'ASAN_OPTIONS': 'abort_on_error=1:halt_on_error=1',
  'UBSAN_OPTIONS': 'abort_on_error=1:halt_on_error=1:print_stacktrace=1',
  'PYTHONDONTWRITEBYTECODE': '1',
  'RATEMAP': cli.full_path(),
}

library_tests = executable(
  'library-tests',
  'library/against_model.c',
  'library/apply.c',
  'library/apply_killed.c',
  'library/apply_races.c',
  'library/bucket.c',
  'library/calls.c',
  'library/carry.c',
  'library/check_all.c',
  'library/concurrency.c',
  'library/concurrency_model.c',
  'library/counters.c',
  'library/debt.c',
  'library/full_table.c',
  'library/http.c',
  'library/interrupted.c',
  'library/interrupted_move.c',
  'library/policy_file.c',
  'library/races.c',
  'library/ratio.c',
  'library/reboot.c',
  'library/region.c',
  'library/region_access.c',
  'library/region_damage.c',
  'library/region_space.c',
  'library/region_split.c',
  'library/verify.c',
  'library/window.c',
  'support/model.c',
  'support/race.c',
  'support/settings.c',
  'support/support.c',
  'support/visit.c',
  dependencies: [internal_dep, criterion, cc.find_library('m')],
)
# One at a time, so that racers have the cores to themselves.
test('library', library_tests, args: '--jobs=1', env: environment, timeout: 900, is_parallel: false)

two_copies = executable(
  'two-copies',
  'plain/two_copies.c',
  dependencies: [ratemap_static_dep, dependency('dl')],
)
test('two copies', two_copies, args: shared, env: environment)

# A sanitizer brings its own allocator, system calls and symbols.
if get_option('b_sanitize') == 'none'
  test('quiet check', executable('quiet-check', 'plain/quiet_check.c', dependencies: ratemap_dep))
  test('symbols', find_program('plain/symbols.sh'), args: [public_header, shared, static])
endif

foreach standard : ['c99', 'c11']
  program = executable(
    'header-' + standard,
    'plain/public_header.c',
    dependencies: ratemap_dep,
    override_options: ['c_std=' + standard],
  )
  test('header as ' + standard, program)
endforeach
if add_languages('cpp', native: false, required: false)
  source = configure_file(input: 'plain/public_header.c', output: 'public_header.cpp', copy: true)
  test('header as c++', executable('header-cpp', source, dependencies: ratemap_dep))
endif

python = find_program('python3')
foreach name : ['apply', 'commands', 'replay', 'serve', 'stats', 'top', 'verify']
  test(
    name,
    python,
    args: ['-m', 'unittest', 'test_' + name],
    workdir: meson.current_source_dir() / 'cli',
    env: environment,
    depends: cli,
    timeout: 300,
  )
endforeach
