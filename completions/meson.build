datadir = get_option('datadir')
install_data(
  'ratemap.bash',
  rename: 'ratemap',
  install_dir: datadir / 'bash-completion/completions',
)
install_data('_ratemap', install_dir: datadir / 'zsh/site-functions')
install_data('ratemap.fish', install_dir: datadir / 'fish/vendor_completions.d')
