# frozen_string_literal: true

require 'rack'
require 'rack/mock'
require_relative 'support'

# What the conformance suite leaves out: the options, mounting, and Rack's own rules.
class MiddlewareTest < Minitest::Test
  include Support

  OK = ->(_env) { [200, { 'content-type' => 'text/plain' }.freeze, ['ok']] }

  def client(app, limiter, **options)
    Rack::MockRequest.new(Rack::Lint.new(Ratemap::Middleware.new(app, limiter, **options)))
  end

  def test_one_policy_is_applied_by_a_key_and_a_cost_from_the_request
    limiter = Ratemap::Limiter.new(new_url)
    client = client(OK, limiter, policy: '5/h', key: ->(request) { request.params['k'] }, cost: 2, status: 503)
    statuses = %w[k=a k=a k=a x].map { client.get("/?#{_1}", 'REMOTE_ADDR' => '192.0.2.7').status }
    assert_equal [200, 200, 503, 200], statuses
    assert_equal 3, limiter.peek('5/h', '192.0.2.7').remaining.floor
  end

  def test_invalid_options_are_refused
    [{ key: 'k' }, { status: 200 }, { on_error: :open }, { policy: 'p', size: 1 }].each do |options|
      assert_raises(ArgumentError) { client(OK, new_url, **options) }
    end
    assert_raises(TypeError) { client(OK, new_url, policy: 7) }
  end

  def test_a_route_matches_with_or_without_the_mount
    routes = "[route a]\nmatch = /shop/a\napply = two by all\n[route b]\nmatch = /b\napply = two by all\n"
    client = client(OK, policy_file(TWO + routes))
    assert_equal([200, 200, 429, 200], %w[/a /b /b /c].map { client.get(_1, script_name: '/shop').status })
  end

  def test_an_exception_releases_the_permit_and_is_settled_as_a_server_error
    limiter = Ratemap::Limiter.new(policy_file(<<~INI))
      #{TWO}#{ONE}[route a]\nmatch = /*\napply = one by all\ncontinue = true
      [route b]\nmatch = /*\napply = two by all\ncharge_on = 500
    INI
    assert_raises(IOError) { client(->(_env) { raise IOError }, limiter).get('/') }
    assert_equal([1, 1], %w[one two].map { limiter.peek(_1, 'all').remaining })
  end

  def test_an_input_that_cannot_rewind_is_kept_for_the_application
    file = policy_file("#{TWO}[route r]\nmatch = /*\napply = two by form:k\n")
    env = Rack::MockRequest.env_for('/', method: 'POST', params: { k: 'a' })
    env['rack.input'].singleton_class.undef_method(:rewind)
    _, headers, body = Ratemap::Middleware.new(->(seen) { [200, {}, [seen['rack.input'].read]] }, file).call(env)
    assert_equal ['1', ['k=a']], [headers['x-ratelimit-remaining'], body]
  end
end
