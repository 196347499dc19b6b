serve_sources = files(
  'admin.c',
  'deadline.c',
  'endpoints.c',
  'event_loop.c',
  'forward_auth.c',
  'forwarded.c',
  'limiter.c',
  'listen.c',
  'master.c',
  'query.c',
  'reply.c',
  'request.c',
  'trusted_proxy.c',
  'waiting.c',
)
if not is_glibc
  serve_sources += files('getnameinfo.c')
endif

subdir('grpc')
