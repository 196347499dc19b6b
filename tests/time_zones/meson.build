windows = executable('windows', 'windows.c', dependencies: ratemap_dep)
test(
  'time zones',
  find_program('python3'),
  args: ['-m', 'unittest', 'test_time_zones'],
  workdir: meson.current_source_dir(),
  env: environment + {'PYTHONDONTWRITEBYTECODE': '1', 'WINDOWS': windows.full_path()},
  depends: windows,
  timeout: 300,
)
