python = find_program('python3')
foreach name : ['apply', 'commands', 'replay', 'serve', 'stats', 'top', 'verify']
  test(
    name,
    python,
    args: ['-m', 'unittest', 'test_' + name],
    workdir: meson.current_source_dir(),
    env: environment + {'PYTHONDONTWRITEBYTECODE': '1', 'RATEMAP': cli.full_path()},
    depends: cli,
    timeout: 300,
  )
endforeach
