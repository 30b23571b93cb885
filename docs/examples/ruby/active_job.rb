# For kind = "sidekiq" or "resque", job = "FeedChangesJob" and active_job = true.
class FeedChangesJob < ActiveJob::Base
  queue_as :feeds
  # ActiveJob would otherwise write every record to the app's log.
  self.log_arguments = false

  def perform(message)
    FeedRecords.apply(message)
  end
end
