foreach name : scdoc.found() ? ['completions', 'pages'] : ['completions']
  test(
    name,
    find_program('python3'),
    args: ['-m', 'unittest', 'test_' + name],
    workdir: meson.current_source_dir(),
    env: environment + {
      'PYTHONDONTWRITEBYTECODE': '1',
      'RATEMAP': cli.full_path(),
      'RATEMAP_BUILD': meson.project_build_root(),
    },
    depends: [cli, name == 'pages' ? man_pages : []],
    suite: 'man',
    timeout: 300,
  )
endforeach
