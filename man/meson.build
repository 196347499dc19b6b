api = [find_program('python3', native: true), files('api.py')]
page_sources = {
  'ratemap.3': custom_target(
    input: [public_header, 'ratemap.3.scd.in'],
    output: 'ratemap.3.scd',
    command: [api, 'page', '@INPUT@'],
    capture: true,
  ),
  'ratemap.ini.5': files('ratemap.ini.5.scd'),
}
if has_cli
  page_sources += {'ratemap.1': files('ratemap.1.scd')}
endif

man_pages = []
foreach page, source : page_sources
  man_pages += custom_target(
    input: source,
    output: page,
    command: [find_program('roff.sh'), scdoc, '@INPUT@'],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
    install_tag: 'man',
  )
endforeach

foreach function : run_command(api, 'functions', public_header, check: true).stdout().split()
  install_symlink(
    function + '.3',
    pointing_to: 'ratemap.3',
    install_dir: get_option('mandir') / 'man3',
    install_tag: 'man',
  )
endforeach
