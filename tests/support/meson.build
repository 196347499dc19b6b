standalone_support = declare_dependency(
  sources: files('standalone.c', 'policy_text.c', 'records.c', 'temp_dir.c'),
  dependencies: internal_dep,
  include_directories: test_includes,
)

# Each user adds the Criterion dependency, so that the other tests can be built without it.
criterion_support = declare_dependency(
  sources: files('reference_model.c', 'race.c', 'temp_dir.c', 'policy_text.c', 'criterion_helpers.c', 'model_comparison.c', 'records.c'),
  dependencies: [internal_dep, cc.find_library('m')],
  include_directories: test_includes,
)

retry_on_stall = find_program('retry_on_stall.py')

if has_redis
  redis_servers_dep = declare_dependency(
    sources: files('redis_groups.c', 'redis_servers.c', 'temp_dir.c'),
    dependencies: hiredis,
    include_directories: test_includes,
  )
endif
