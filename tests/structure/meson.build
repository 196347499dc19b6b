two_copies = executable(
  'two-copies',
  'two_copies.c',
  dependencies: [ratemap_static_dep, dependency('dl')],
)
test('two copies', two_copies, args: shared, env: environment, timeout: 300)

# A sanitizer, an emulator or a coverage count brings its own allocator, system calls and symbols.
if not is_slow
  quiet = executable('quiet-check', 'no_syscalls.c', dependencies: [ratemap_dep, dependency('dl')])
  test('quiet check', quiet)
  test('stack use', executable('stack-use', 'stack_use.c', dependencies: standalone_support))
  test('symbols', find_program('symbols.sh'), args: [public_header, shared, static])
endif

test('group scan', executable('group-scan', 'group_scan.c', dependencies: standalone_support))
test('dependencies', find_program('python3'), args: files('dependencies.py'))

foreach standard : ['c99', 'c11']
  program = executable(
    'header-' + standard,
    'public_header.c',
    dependencies: ratemap_dep,
    override_options: ['c_std=' + standard],
  )
  test('header as ' + standard, program)
endforeach
if add_languages('cpp', native: false, required: false)
  source = import('fs').copyfile('public_header.c', 'public_header.cpp')
  test('header as c++', executable('header-cpp', source, dependencies: ratemap_dep))
endif
