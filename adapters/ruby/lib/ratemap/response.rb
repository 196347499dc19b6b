# frozen_string_literal: true

# Exact, lock-free rate limits shared by the processes of one host.
module Ratemap
  # The response to a checked request: a refusal, or the application's with our headers.
  class Response
    def initialize(decision)
      @decision = decision
    end

    # Returns nil if the request is admitted.
    def refusal(env)
      status, type, body, cors = @decision._refusal(env)
      return unless status

      body = "#{Rack::Utils::HTTP_STATUS_CODES.fetch(status, 'Denied')}\n" unless type
      headers = { 'content-type' => type || 'text/plain; charset=utf-8', 'content-length' => body.bytesize.to_s }
      [status, headers.merge(cors, @decision.headers), env['REQUEST_METHOD'] == 'HEAD' ? [] : [body]]
    end

    # Runs the application. The request ends when the server closes the body.
    def follow
      status, headers, body = yield
      body = settle(status, headers, body) if @decision._needs_end?
      response = [status, merge(headers), body]
    ensure
      finish(500) unless response
    end

    private

    def settle(status, headers, body)
      @decision._respond(status.to_i, lines(headers))
      Ratemap._flush_log
      Rack::BodyProxy.new(body) { finish(status.to_i) }
    end

    def finish(status)
      @decision._respond(status, [])
      @decision.release
      Ratemap._flush_log
    end

    # Rack 2 separates a header's lines with newlines, and Rack 3 puts them in an array.
    def lines(headers)
      headers.flat_map { |name, value| Array(value).join("\n").split("\n").flat_map { |line| [name, line] } }
    end

    def merge(theirs)
      ours = @decision.headers
      return theirs.merge(ours) if theirs.none? { |name, _| ours.key?(name.downcase) }

      actions = @decision._merge(lines(theirs))
      theirs.dup.tap { |merged| ours.zip(actions) { |(name, value), action| apply(action, merged, name, value) } }
    end

    def apply(action, headers, name, value)
      return if action == Worker::HEADER_SKIP

      old = headers.keys.select { _1.casecmp?(name) }.map { headers.delete(_1) }
      headers[name] = action == Worker::HEADER_ADD ? [*old, value].join(', ') : value
    end
  end
  private_constant :Response
end
