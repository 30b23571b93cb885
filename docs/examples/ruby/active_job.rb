# For kind = "sidekiq" or "resque", job = "FeedChangesJob" and active_job = true.
class FeedChangesJob < ActiveJob::Base
  queue_as :feeds

  def perform(message)
    FeedRecords.apply(message)
  end
end
