# What a Rails app would have loaded, then the example job that EXAMPLE names.
require "active_record"

ActiveRecord::Base.establish_connection(
  adapter: "sqlite3", database: ENV.fetch("APP_DATABASE"), timeout: 30_000
)
# The driver keeps Ruby's global lock while it waits for SQLite's, so threads take turns instead.
module OneAtATime
  LOCK = Mutex.new
  def apply(...) = LOCK.synchronize { super(...) }
end
require "#{ENV.fetch("EXAMPLES")}/ruby/feed_records"
FeedRecords.singleton_class.prepend(OneAtATime)

if ENV.fetch("EXAMPLE") == "active_job"
  require "active_job"
  ActiveJob::Base.queue_adapter = :sidekiq
end
require "#{ENV.fetch("EXAMPLES")}/ruby/#{ENV.fetch("EXAMPLE")}"
