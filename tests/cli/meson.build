python = find_program('python3')
settings = {
  'workdir': meson.current_source_dir(),
  'env': environment + {'PYTHONDONTWRITEBYTECODE': '1', 'RATEMAP': cli.full_path()},
  'depends': cli,
  'timeout': 300,
}

names = ['admin', 'apply', 'commands', 'inspect', 'records', 'routes', 'serve', 'stats', 'top', 'verify']
names += ['replay', 'replay_formats', 'replay_log_format', 'replay_other_formats', 'replay_simulation']
names += ['replay_recommendations', 'replay_records', 'replay_responses', 'replay_routes', 'suggest']
names += ['fair_share', 'replay_in_flight']
names += has_redis ? [] : 'without_redis'
foreach name : names
  test(name, python, args: ['-m', 'unittest', 'test_' + name], suite: 'cli', kwargs: settings)
endforeach

if has_redis
  test(
    'cluster commands',
    retry_on_stall,
    args: [python.full_path(), '-m', 'unittest', 'test_cluster'],
    suite: ['cli', 'redis'],
    kwargs: settings,
  )
endif
