# What a Rails app on PostgreSQL would have loaded, then the example job.
require "active_record"
require "sidekiq"

ActiveRecord::Base.establish_connection(ENV.fetch("DATABASE_URL"))
require "#{ENV.fetch("EXAMPLES")}/ruby/product_changes_job"
