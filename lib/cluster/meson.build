lib_sources += files(
  'check/decide.c',
  'check/from_lease.c',
  'check/from_syncer.c',
  'lease/lease.c',
  'lease/lease_entry.c',
  'lease/quota.c',
  'mailbox/mailbox.c',
  'mailbox/sync_request.c',
  'syncer/drain_leases.c',
)

subdir('redis')
lib_sources += redis_sources

if has_redis
  lib_sources += files(
    'lease/key_digest.c',
    'syncer/timer_heap.c',
    'syncer/lease_registry.c',
    'syncer/dispatch.c',
    'syncer/key_quota.c',
    'syncer/record_codec.c',
    'syncer/record_merge.c',
    'syncer/record_scan.c',
    'syncer/record_sync.c',
    'syncer/syncer.c',
    'syncer/syncer_context.c',
    'syncer/leader_loop.c',
    'syncer/script_codec.c',
  )
  lib_sources += custom_target(
    input: [
      'script/common.lua',
      'script/shared_records.lua',
      'script/bucket.lua',
      'script/window.lua',
      'script/sliding_log.lua',
      'script/record.lua',
      'script/storage.lua',
      'script/record_set.lua',
      'script/credit.lua',
      'script/main.lua',
    ],
    output: 'redis_script.c',
    command: [find_program('python3'), files('script/embed.py'), '@OUTPUT@', '@INPUT@'],
  )
else
  lib_sources += files('lease/key_digest_disabled.c', 'syncer/syncer_disabled.c')
endif
