package_files = ['__init__.py', 'py.typed', '_native.pyi']
package_files += ['asgi.py', 'django.py', 'limits.py', 'starlette.py', 'wsgi.py']
private_modules = ['asgi_io', 'control', 'errors', 'frameworks', 'limiter', 'middleware', 'process']
private_modules += ['django_cache', 'django_middleware', 'django_throttles']
private_modules += ['refusal', 'store', 'types', 'waiting', 'wsgi_io']
foreach name : private_modules
  package_files += f'_@name@.py'
endforeach
python.install_sources(package_files, subdir: 'ratemap')

# The copies make the package importable from the build folder.
package = []
foreach file : package_files
  package += import('fs').copyfile(file)
endforeach

package += python.extension_module(
  '_native',
  native_sources,
  c_args: ['-DPY_SSIZE_T_CLEAN'] + cc.get_supported_arguments('-fno-plt'),
  dependencies: [module_dep, python.dependency().as_system()],
  subdir: 'ratemap',
  install: true,
)
alias_target('python', package)
