# Sends two commands as docs/messages.md does: by Sidekiq's own client, and by ActiveJob.
require "sidekiq"
require "active_job"
require "active_support/time"

Sidekiq::Client.push(
  "queue" => "feedmill", "class" => "Feedmill",
  "args" => [{ "op" => "put", "feed" => { "id" => "shop", "url" => ARGV[0] } }]
)

# The class comes from the manual, and must reach Feedmill in an app that prefixes its queues.
ActiveJob::Base.queue_adapter = :sidekiq
ActiveJob::Base.queue_name_prefix = "shop_production"
eval(File.read(ARGV[1], encoding: "UTF-8")[/^class FeedmillCommand.*?^end$/m])
FeedmillCommand.perform_later(op: :window, id: "10h", feeds: ["shop"], deadline: 50.minutes, request: { by: "rails" })
