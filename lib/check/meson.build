lib_sources += files(
  'batch.c',
  'call.c',
  'check_all.c',
  'fast_path.c',
  'multi_check.c',
  'multi_fast_path.c',
  'pending_check.c',
  'single.c',
  'tickets.c',
)
