lib_sources += files(
  'apply.c',
  'change_report.c',
  'count_keys.c',
  'describe.c',
  'open.c',
  'reconfigure.c',
  'stats.c',
  'verify.c',
  'verify_table.c',
)
