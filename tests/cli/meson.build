python = find_program('python3')
names = ['apply', 'commands', 'routes', 'serve', 'stats', 'top', 'verify']
names += ['replay', 'replay_formats', 'replay_simulation']
names += has_redis ? 'cluster' : 'without_redis'
foreach name : names
  test(
    name == 'cluster' ? 'cluster commands' : name,
    python,
    args: ['-m', 'unittest', 'test_' + name],
    workdir: meson.current_source_dir(),
    env: environment + {'PYTHONDONTWRITEBYTECODE': '1', 'RATEMAP': cli.full_path()},
    depends: cli,
    suite: name == 'cluster' ? ['cli', 'redis'] : ['cli'],
    timeout: 300,
  )
endforeach
