# For kind = "resque" and job = "FeedChangesJob".
class FeedChangesJob
  @queue = :feeds

  def self.perform(message)
    FeedRecords.apply(message)
  end
end
