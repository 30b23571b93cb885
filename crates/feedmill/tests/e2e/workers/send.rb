# Sends two commands as docs/integration.md does: by Sidekiq's own client, and by ActiveJob.
require "sidekiq"
require "active_job"
require "active_support/time"

Sidekiq::Client.push(
  "queue" => "feedmill", "class" => "Feedmill",
  "args" => [{ "op" => "put", "feed" => { "id" => "shop", "url" => ARGV[0] } }]
)

class FeedmillCommand < ActiveJob::Base
  self.queue_adapter = :sidekiq
  queue_as :feedmill
end
FeedmillCommand.perform_later(op: :window, id: "10h", feeds: ["shop"], deadline: 50.minutes, request: { by: "rails" })
