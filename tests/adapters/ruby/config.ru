# frozen_string_literal: true

# The conformance suite's application; see Backend in servers/harness.py.
require 'ratemap'
require 'socket'

call_backend = lambda do
  TCPSocket.open('127.0.0.1', Integer(ENV.fetch('BACKEND'))) do |backend|
    backend.write("GET /held HTTP/1.0\r\n\r\n")
    backend.read(1)
  end
end

in_two_parts = lambda do |body, pause|
  Enumerator.new do |parts|
    parts << body[0]
    sleep(pause.to_f)
    parts << body[1..]
  end
end

reply = lambda do |env|
  path = env['PATH_INFO']
  pairs = path.start_with?('/reply', '/own') ? Rack::Utils.parse_query(env['QUERY_STRING'], '&') : {}
  body = (env['rack.input'].read if path.start_with?('/reply')).to_s.then { _1.empty? ? 'ok' : _1 }
  call_backend.call if pairs['wait'] || path.start_with?('/held')
  headers = pairs.except('status', 'wait', 'pause').merge('Content-Length' => body.bytesize.to_s)
  [Integer(pairs.fetch('status', 200)), headers, in_two_parts.call(body, pairs['pause'])]
end

use Ratemap::Middleware, ENV.fetch('LIMITS'), on_error: ENV.fetch('ON_ERROR').to_sym
run reply
