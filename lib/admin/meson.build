lib_sources += files(
  'apply.c',
  'change_report.c',
  'describe.c',
  'open.c',
  'reconfigure.c',
  'stats.c',
  'verify.c',
)
