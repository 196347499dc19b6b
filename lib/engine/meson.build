lib_sources += files(
  'attempt.c',
  'count_keys.c',
  'decide.c',
  'migrate.c',
  'override.c',
  'owner_table.c',
  'settle.c',
)
