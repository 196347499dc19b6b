# There is a folder for each release that extended the ABI or the region format.
releases = {'1.0': has_redis ? ['host', 'cluster'] : ['host']}

test(
  'versions',
  find_program('versions.sh'),
  args: [meson.project_version(), public_header, files('../../debian/changelog')],
  timeout: 300,
)

stored_region = executable(
  'stored-region',
  'traffic.c',
  'region_dump.c',
  'stored_region.c',
  dependencies: [standalone_support, cc.find_library('m')],
  link_args: '-Wl,--wrap=clock_gettime',
)

# Another compiler, or a sanitizer, describes the same types differently.
can_compare_abi = cc.get_id() == 'gcc' and get_option('debug') and not is_slow
abidiff = find_program('abidiff', required: false)

foreach release, regions : releases
  folder = meson.current_source_dir() / release
  foreach name : regions
    region = custom_target(
      input: release / name + '.region.gz',
      output: '@0@-@1@.region'.format(release, name),
      command: [find_program('gzip'), '--decompress', '--stdout', '@INPUT@'],
      capture: true,
      build_by_default: true,
    )
    test(
      '@0@ region of @1@'.format(name, release),
      stored_region,
      args: ['check', folder / name + '.ini', region.full_path()],
      depends: region,
      env: environment,
      timeout: 300,
    )
  endforeach

  if can_compare_abi and abidiff.found()
    test('ABI of ' + release, find_program('abi.sh'), args: ['check', shared, folder], timeout: 300)
  endif
endforeach
