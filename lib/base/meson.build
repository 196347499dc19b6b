lib_sources += files(
  'address.c',
  'calendar.c',
  'error.c',
  'host_clock.c',
  'per_cpu.c',
  'read_file.c',
  'span.c',
  'url.c',
  'zone.c',
)
