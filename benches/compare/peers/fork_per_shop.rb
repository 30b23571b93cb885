# What a Resque app does without Feedmill: for each shop it forks, downloads, parses with Nokogiri,
# compares with the stored products and queues a job for each change.
# Usage: ruby fork_per_shop.rb CA_FILE REDIS_PORT STATE_FOLDER URL...
require "etc"
require "json"
require "net/http"
require "nokogiri"
require "redis"

CA_FILE, REDIS_PORT, STATE, *URLS = ARGV
Reader = Nokogiri::XML::Reader

def products(xml)
  found = {}
  record = field = nil
  Reader.from_memory(xml).each do |node|
    case node.node_type
    when Reader::TYPE_ELEMENT
      name = node.name
      name == "product" ? record = {} : field = -name
    when Reader::TYPE_TEXT, Reader::TYPE_CDATA
      record[field] = record.key?(field) ? [*record[field], node.value] : node.value if record
    when Reader::TYPE_END_ELEMENT
      next unless record && node.depth == 2
      found[record["id"]] = record
      record = nil
    end
  end
  found
end

def scan(url)
  shop = File.basename(url.path, ".xml")
  reply = Net::HTTP.start(url.host, url.port, nil, use_ssl: true, ca_file: CA_FILE) { |http| http.get(url.path) }
  current = products(reply.body)
  path = File.join(STATE, shop)
  stored = File.exist?(path) ? Marshal.load(File.binread(path)) : {}
  redis = Redis.new(host: "127.0.0.1", port: REDIS_PORT)
  changed = false
  queue = lambda do |op, key, record|
    changed = true
    change = { feed: shop, op: op, key: key, record: record }
    redis.rpush("resque:queue:default", JSON.generate(class: "ChangeJob", args: [change]))
  end
  current.each do |key, record|
    old = stored.delete(key)
    queue.call(old ? "updated" : "added", key, record) if old != record
  end
  stored.each { |key, record| queue.call("removed", key, record) }
  File.binwrite(path, Marshal.dump(current)) if changed
end

# One worker a core.
URLS.each_with_index do |url, index|
  abort "a scan failed" if index >= Etc.nprocessors && !Process.wait2.last.success?
  fork do
    scan(URI(url))
    exit!(0)
  end
end
abort "a scan failed" unless Process.waitall.all? { |_, status| status.success? }
