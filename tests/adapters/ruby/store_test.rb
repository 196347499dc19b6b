# frozen_string_literal: true

require 'active_support/all'
require 'rack/attack'
require 'rack/mock'
require_relative 'support'

class StoreTest < Minitest::Test
  include Support

  def setup
    @url = new_url
    @store = Ratemap::Store.new(@url)
  end

  def test_fail2ban_bans_a_client_even_through_a_flood_until_a_reset
    Rack::Attack.cache.store = @store
    Rack::Attack.blocklist('probes') do |request|
      Rack::Attack::Fail2Ban.filter(request.ip, maxretry: 2, findtime: 1.year, bantime: 1.hour) { request.path != '/' }
    end
    client = Rack::MockRequest.new(Rack::Attack.new(->(_env) { [200, {}, []] }))
    assert_equal([200, 403, 200, 403, 403], %w[/ /.env / /.env /].map { client.get(_1).status })
    5000.times { @store.increment("flood #{_1}", 2, expires_in: 1.day) }
    assert_equal 403, client.get('/').status
    Rack::Attack.reset!
    assert_equal 200, client.get('/').status
  end

  def test_the_call_that_rails_rate_limit_makes_counts_from_one
    assert_equal [1, 2], Array.new(2) { @store.increment('rate-limit:sessions:192.0.2.7', 1, expires_in: 3.minutes) }
  end

  def test_a_namespace_has_its_own_keys
    other = Ratemap::Store.new(@url, namespace: 'other')
    [@store, other, Ratemap::Store.new(@url)].each { _1.increment(:k) }
    assert_equal [2, 1], [@store.read('k'), other.read('k')]
    other.clear
    assert_equal [true, false], [@store.exist?('k'), other.exist?('k')]
  end

  def test_a_value_that_it_cannot_hold_is_refused_and_the_old_one_stays
    @store.write('k', 7)
    ['7', 7.0, true, nil].each do |value|
      assert_match 'only integers', assert_raises(TypeError) { @store.write('k', value) }.message
    end
    [2**31, 2**70].each { |amount| assert_raises(RangeError) { @store.increment('k', amount) } }
    assert_equal 7, @store.read('k')
  end

  def test_bad_input_raises_the_usual_errors
    assert_raises(TypeError) { @store.read(7) }
    assert_raises(ArgumentError) { @store.increment('k' * 4097) }
    assert_raises(ArgumentError) { @store.increment('k', 1, expires_in: 'soon') }
    assert_raises(ArgumentError) { @store.delete_matched('user:*') }
    assert_raises(ArgumentError) { Ratemap::Store.new(@url, namespace: 'a b') }
    assert_raises(Ratemap::ConfigError) { Ratemap::Store.new('ratemap://a?keys=many') }
    File.write(text = "#{scratch}/text", 'not a region')
    assert_raises(Ratemap::RegionError) { Ratemap::Store.new("ratemap://#{text}").read('k') }
  end
end
