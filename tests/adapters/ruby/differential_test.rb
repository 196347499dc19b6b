# frozen_string_literal: true

require 'active_support/all'
require 'rack/attack'
require_relative 'support'

# Makes the same seeded calls on Active Support's MemoryStore and on ours, at a frozen time.
class DifferentialTest < Minitest::Test
  include Support

  BANS = { maxretry: 3, findtime: 60, bantime: 45 }.freeze

  # MemoryStore in Rails 6.1 does not create a key by incrementing it, and resets its expiry.
  CALLS = {
    count: ->(key, number) { Rack::Attack.cache.count(key, 20 * number.abs.succ) },
    fail2ban: ->(key, number) { Rack::Attack::Fail2Ban.filter(key, BANS) { number.odd? } },
    allow2ban: ->(key, number) { Rack::Attack::Allow2Ban.filter(key, BANS) { number.odd? } },
    unban: ->(key, number) { number.zero? && Rack::Attack::Fail2Ban.reset(key, BANS) },
    write: ->(key, number) { Rack::Attack.cache.store.write(key, number, expires_in: 30) },
    decrement: lambda { |key, number|
      store = Rack::Attack.cache.store
      store.exist?(key) && store.decrement(key, number).tap { store.write(key, _1, expires_in: 5) }
    },
    read: ->(key, _) { Rack::Attack.cache.store.read(key) },
    delete: ->(key, _) { Rack::Attack.cache.store.exist?(key) && Rack::Attack.cache.store.delete(key) }
  }.freeze

  def advance(milliseconds)
    File.binwrite(ENV.fetch('FROZEN_CLOCK'), [(Time.now.to_r * 1000).round + milliseconds].pack('q'), 0)
  end

  def answers(store)
    Rack::Attack.cache.store = store
    random = Random.new(23)
    advance(86_400_000 - ((Time.now.to_r * 1000).round % 86_400_000))
    Array.new(3000) do
      advance([0, 0, 1000, 1000, 5000].sample(random:))
      call = [CALLS.keys.sample(random:), %w[a b é].sample(random:), random.rand(-2..2)]
      [*call, CALLS[call.first].call(*call.drop(1))]
    end
  end

  def test_every_answer_is_the_same
    expected = answers(ActiveSupport::Cache::MemoryStore.new)
    answers(Ratemap::Store.new("#{new_url}&clock=system")).zip(expected) { |ours, theirs| assert_equal theirs, ours }
    assert_operator expected.count { |name, _, number, answer| name == :fail2ban && number.even? && answer }, :>, 3
  end
end
