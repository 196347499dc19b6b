nghttp2 = dependency('libnghttp2', version: '>=1.49', required: get_option('envoy'))
protobuf = dependency('libprotobuf-c', required: get_option('envoy'))
protoc = find_program('protoc-c', native: true, required: get_option('envoy'))
has_envoy = nghttp2.found() and protobuf.found() and protoc.found()

if not has_envoy
  grpc_dep = declare_dependency(sources: files('disabled.c'))
  subdir_done()
endif

grpc_messages = custom_target(
  input: 'messages.proto',
  output: ['messages.pb-c.c', 'messages.pb-c.h'],
  command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
grpc_dep = declare_dependency(
  sources: files(
    'account.c',
    'call.c',
    'current_limit.c',
    'grpc_server.c',
    'health.c',
    'rate_limit.c',
    'session.c',
  ) + [grpc_messages[1]],
  # The generated code does not follow the project's warnings.
  link_with: static_library(
    'grpc-messages',
    grpc_messages,
    c_args: '-w',
    dependencies: protobuf,
  ),
  include_directories: include_directories('.', is_system: true),
  dependencies: [nghttp2, protobuf, cc.find_library('m')],
)
