# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = 'ratemap'
  spec.version = File.read(File.join(__dir__, 'meson.build'))[/version: '([\d.]+)'/, 1]
  spec.summary = 'Exact, lock-free rate limits shared by the processes of one host'
  spec.description = 'A limiter, Rack middleware and a Rack::Attack store in shared memory, for Linux.'
  spec.authors = ['The ratemap authors']
  spec.license = 'MIT'
  spec.required_ruby_version = '>= 3.1'
  spec.metadata['rubygems_mfa_required'] = 'true'

  sources = Dir.glob('{adapters/ruby,include,lib}/**/*', base: __dir__).select { File.file?(File.join(__dir__, _1)) }
  spec.files = sources + %w[LICENSE docs/how-to/ruby.md docs/how-to/stores.md meson.build meson_options.txt]
  spec.require_paths = ['adapters/ruby/lib']
  spec.extensions = ['adapters/ruby/ext/extconf.rb']
end
