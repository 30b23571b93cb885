# For kind = "sidekiq" and job = "FeedChangesJob".
class FeedChangesJob
  include Sidekiq::Job

  def perform(message)
    FeedRecords.apply(message)
  end
end
