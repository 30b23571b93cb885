# Polls as a typical Rails job does: a new connection and a newly loaded trust store for each request.
# Usage: net_http_poll.rb CA_FILE ETAG URL... It runs until it is stopped, or until a reply is not a 304.
require "net/http"
require "openssl"

ca_file, etag, *urls = ARGV
urls.map { |url| URI(url) }.cycle do |uri|
  store = OpenSSL::X509::Store.new
  store.set_default_paths
  store.add_file(ca_file)
  reply = Net::HTTP.start(uri.host, uri.port, nil, use_ssl: true, cert_store: store) do |http|
    http.get(uri.request_uri, "If-None-Match" => etag)
  end
  abort "#{uri} answered #{reply.code}" unless reply.code == "304"
end
