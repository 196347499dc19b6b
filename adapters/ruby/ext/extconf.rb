# frozen_string_literal: true

# RubyGems runs this when it installs the gem. Meson builds the extension, and make installs it.
require 'fileutils'
require 'mkmf'
require 'tmpdir'

environment = { 'PATH' => "#{RbConfig::CONFIG['bindir']}:#{ENV.fetch('PATH')}" }
options = %w[-Druby=enabled -Ddebug=false -Dcli=disabled -Dman=disabled -Dtests=disabled]

Dir.mktmpdir do |build|
  is_built = system(environment, 'meson', 'setup', build, File.expand_path('../../..', __dir__), *options) &&
             system(environment, 'meson', 'compile', '-C', build, 'ruby')
  unless is_built
    abort 'ratemap: cannot build the extension. It needs a C compiler, meson, pkg-config and the ' \
          'headers of liburcu and xxHash; see docs/how-to/ruby.md.'
  end
  FileUtils.cp(File.join(build, 'adapters/ruby/native.so'), 'built.so')
end

File.write('Makefile', <<~MAKE)
  sitearchdir = #{RbConfig::CONFIG['sitearchdir']}
  all clean:
  install:
  \tinstall -D built.so '$(DESTDIR)$(sitearchdir)/ratemap/native.so'
  \trm built.so
MAKE
