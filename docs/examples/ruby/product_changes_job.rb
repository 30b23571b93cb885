require "json"

# Upserts the products of feeds with shape = "product" into the `products` table of schema.sql in PostgreSQL.
# Messages can be applied in any order and any number of times.
# For kind = "sidekiq" and job = "ProductChangesJob".
class ProductChangesJob
  include Sidekiq::Job

  COLUMNS = %w[
    version is_removed item_group_id title link image_link brand gtin mpn
    price sale_price sale_starts sale_ends currency availability shipping attributes
  ].freeze
  # PostgreSQL gives each field its column's type, and makes an absent one null.
  UPSERT = <<~SQL.freeze
    INSERT INTO products (shop, id, #{COLUMNS.join(", ")})
    SELECT shop, id, #{COLUMNS.join(", ")} FROM jsonb_populate_recordset(NULL::products, $1::jsonb)
    ON CONFLICT (shop, id) DO UPDATE SET #{COLUMNS.map { |name| "#{name} = excluded.#{name}" }.join(", ")}
    WHERE excluded.version > products.version
  SQL
  COUNT_PART = "INSERT INTO feed_parts (feed, version, part, parts) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING".freeze
  NOTE_END = "INSERT INTO feed_ends (feed, version) VALUES ($1, $2) ON CONFLICT DO NOTHING".freeze
  END_TYPES = %w[feed.removed feed.gone feed.unlisted].freeze

  def perform(message)
    shop, version = message.values_at("feed", "version")
    return write(NOTE_END, shop, version) if END_TYPES.include?(message["type"])
    return unless message["type"] == "changes"

    # Sort the rows so that concurrent jobs lock them in the same order.
    rows = message["changes"].sort_by { |change| change["key"] }.map { |change| row(shop, version, change) }
    write(UPSERT, JSON.generate(rows))
    # Record the part last, so that it never counts as applied before its products are written.
    write(COUNT_PART, shop, version, message["part"], message["parts"]) unless message["reason"] == "scan"
  end

  private

  def write(sql, *values)
    ActiveRecord::Base.connection_pool.with_connection { |db| db.exec_update(sql, "Feedmill", values) }
  end

  def row(shop, version, change)
    own = { "shop" => shop, "id" => change["key"], "version" => version, "is_removed" => change["op"] == "removed" }
    without_nul(change["record"].merge(own))
  end

  # PostgreSQL refuses a NUL, and one would fail the whole batch.
  def without_nul(value)
    case value
    when String then value.delete("\0")
    when Array then value.map { |item| without_nul(item) }
    when Hash then value.to_h { |name, item| [without_nul(name), without_nul(item)] }
    else value
    end
  end
end
