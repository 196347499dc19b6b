# There is a folder for each release that extended the ABI or the region format.
releases = ['1.0', '1.1']
regions = has_redis ? ['host', 'cluster'] : ['host']
snapshots = ['1.1/host']

test(
  'versions',
  find_program('versions.sh'),
  args: [meson.project_version(), public_header, files('../../debian/changelog', '../../package.json')],
  timeout: 300,
)

stored_region = executable(
  'stored-region',
  'traffic.c',
  'traffic_1_1.c',
  'region_dump.c',
  'stored_region.c',
  dependencies: [standalone_support, cc.find_library('m')],
  link_args: '-Wl,--wrap=clock_gettime',
)

# Another compiler, or a sanitizer, describes the same types differently.
can_compare_abi = cc.get_id() == 'gcc' and get_option('debug') and not is_slow
abidiff = find_program('abidiff', required: false)

foreach release : releases
  folder = meson.current_source_dir() / release
  foreach name : regions
    stored = []
    foreach kind : release / name in snapshots ? ['region', 'snapshot'] : ['region']
      stored += custom_target(
        input: '@0@/@1@.@2@.gz'.format(release, name, kind),
        output: '@0@-@1@.@2@'.format(release, name, kind),
        command: [find_program('gzip'), '--decompress', '--stdout', '@INPUT@'],
        capture: true,
        build_by_default: true,
      )
    endforeach
    paths = []
    foreach file : stored
      paths += file.full_path()
    endforeach
    test(
      '@0@ region of @1@'.format(name, release),
      stored_region,
      args: ['check', release, folder / name + '.ini', paths],
      depends: stored,
      env: environment + {'TZDIR': folder},
      timeout: 300,
    )
  endforeach

  if can_compare_abi and abidiff.found()
    test('ABI of ' + release, find_program('abi.sh'), args: ['check', shared, folder], timeout: 300)
  endif
endforeach
