require "json"

# Applies Feedmill's messages to the tables of schema.sql.
# Messages can be applied in any order and any number of times.
module FeedRecords
  END_TYPES = %w[feed.removed feed.gone feed.unlisted].freeze

  def self.apply(message)
    return note_end(message) if END_TYPES.include?(message["type"])
    return unless message["type"] == "changes"

    feed, version = message.values_at("feed", "version")
    # Sort the rows so that concurrent jobs lock them in the same order.
    rows = message["changes"].sort_by { |change| change["key"] }.map do |change|
      [feed, change["key"], version, change["op"] == "removed" ? nil : JSON.generate(change["record"])]
    end

    ActiveRecord::Base.connection_pool.with_connection do |db|
      db.execute(<<~SQL) unless rows.empty?
        INSERT INTO feed_records (feed, key, version, record) VALUES #{values(db, rows)}
        ON CONFLICT (feed, key) DO UPDATE SET version = excluded.version, record = excluded.record
        WHERE excluded.version > feed_records.version
      SQL
      # Record the part last, so that it never counts as applied before its records are written.
      db.execute(<<~SQL) unless message["reason"] == "scan"
        INSERT INTO feed_parts (feed, version, part, parts)
        VALUES #{values(db, [[feed, version, message["part"], message["parts"]]])}
        ON CONFLICT DO NOTHING
      SQL
    end
  end

  # The views then hide the feed's records, until a later version has sent all of it.
  def self.note_end(message)
    ActiveRecord::Base.connection_pool.with_connection do |db|
      db.execute(<<~SQL)
        INSERT INTO feed_ends (feed, version) VALUES #{values(db, [message.values_at("feed", "version")])}
        ON CONFLICT DO NOTHING
      SQL
    end
  end

  def self.values(db, rows)
    rows.map { |row| "(#{row.map { |value| db.quote(value) }.join(", ")})" }.join(", ")
  end
  private_class_method :note_end, :values
end
