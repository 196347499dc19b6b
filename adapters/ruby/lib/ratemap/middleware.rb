# frozen_string_literal: true

require 'rack'
require 'ratemap'
require 'ratemap/response'

module Ratemap
  # Rack middleware that limits requests by a policy file's routes, or by one +policy+.
  class Middleware
    ABSOLUTE_TARGET = %r{\A[\w+.-]*://(?:[^/?#\\]*@)?([^/?#\\]*)}n
    private_constant :ABSOLUTE_TARGET

    # +limiter+ is a Limiter or a policy file's path. +key+ and +cost+ may be procs that take a
    # Rack::Request, and a nil key means the client's address. +on_error+ fails open (:allow) or
    # closed with 503 (:deny).
    def initialize(app, limiter, status: 429, on_error: :allow, **rule)
      raise ArgumentError, 'status must be from 400 to 599' unless status.is_a?(Integer) && status.between?(400, 599)
      raise ArgumentError, 'on_error must be :allow or :deny' unless %i[allow deny].include?(on_error)

      @app = app
      @status = status
      @fails_closed = on_error == :deny
      @rule = rule.empty? ? nil : rule_from(**rule)
      @worker = limiter.is_a?(Limiter) ? limiter._worker : Worker.for(limiter).open(false)
      Ratemap._flush_log
    end

    def call(env)
      decision = decide(env)
      return @app.call(env) unless decision

      env['ratemap.decision'] = decision if decision.policy
      response = Response.new(decision)
      response.refusal(env) || response.follow { @app.call(env) }
    end

    private

    def rule_from(policy:, key: nil, cost: 1)
      raise TypeError, "policy must be a name, not #{policy.class}" unless policy in String | Symbol

      [policy, key, cost]
    end

    def rules(env)
      return unless @rule

      policy, key, cost = @rule.map { |part| part.respond_to?(:call) ? part.call(Rack::Request.new(env)) : part }
      [[policy, key || '', cost]]
    end

    def decide(env)
      request = [rules(env), env, request_parts(env)]
      decision = @worker.check_request(*request, nil, @status, @fails_closed)
      decision = @worker.check_request(*request, peek_body(env), @status, @fails_closed) if decision == :needs_body
      decision&._resolve(with_delay: true)
    ensure
      Ratemap._flush_log
    end

    # The method, the target that the application routes by, its mount, its host and the peer.
    def request_parts(env)
      method, mount, path, query, target, peer =
        env.values_at('REQUEST_METHOD', 'SCRIPT_NAME', 'PATH_INFO', 'QUERY_STRING', 'REQUEST_URI', 'REMOTE_ADDR')
           .map { |part| part.to_s.b }
      [method, "#{mount}/#{path.delete_prefix('/')}?#{query}", mount, target[ABSOLUTE_TARGET, 1] || '', peer]
    end

    def peek_body(env)
      return '' unless (input = env['rack.input'])

      input = env['rack.input'] = Rack::RewindableInput.new(input) unless input.respond_to?(:rewind)
      input.rewind
      read_head(input).tap { input.rewind }
    end

    # Unicorn returns a chunked body in pieces.
    def read_head(input)
      head = String.new
      wanted = Worker::BODY_MAX + 1
      while head.bytesize < wanted && (piece = input.read(wanted - head.bytesize)) && !piece.empty?
        head << piece.b
      end
      head
    end
  end
end
