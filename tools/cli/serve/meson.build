serve_sources = files(
  'admin.c',
  'deadline.c',
  'endpoints.c',
  'event_loop.c',
  'forward_auth.c',
  'limiter.c',
  'listen.c',
  'master.c',
  'query.c',
  'reply.c',
  'request.c',
  'trusted_proxy.c',
)
if not is_glibc
  serve_sources += files('getnameinfo.c')
endif
