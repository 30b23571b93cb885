// Applies Feedmill's messages to the tables of schema.sql in PostgreSQL, with kind = "bullmq" and queue = "feeds".
// Messages can be applied in any order and any number of times.
const { Worker } = require("bullmq");
const Redis = require("ioredis");
const { Pool } = require("pg");

const UPSERT = `
  INSERT INTO feed_records (feed, version, key, record)
  SELECT $1, $2, * FROM unnest($3::text[], $4::text[]) ORDER BY 3
  ON CONFLICT (feed, key) DO UPDATE SET version = excluded.version, record = excluded.record
  WHERE excluded.version > feed_records.version`;
const COUNT_PART = "INSERT INTO feed_parts (feed, version, part, parts) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
const NOTE_END = "INSERT INTO feed_ends (feed, version) VALUES ($1, $2) ON CONFLICT DO NOTHING";
const END_TYPES = ["feed.removed", "feed.gone", "feed.unlisted"];

const database = new Pool({ connectionString: process.env.DATABASE_URL });

async function apply({ data: message }) {
  if (END_TYPES.includes(message.type)) await database.query(NOTE_END, [message.feed, message.version]);
  if (message.type !== "changes") return;

  const { feed, version, changes } = message;
  const records = changes.map(({ op, record }) => (op === "removed" ? null : JSON.stringify(record)));
  await database.query(UPSERT, [feed, version, changes.map(({ key }) => key), records]);
  if (message.reason !== "scan") await database.query(COUNT_PART, [feed, version, message.part, message.parts]);
}

const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });
new Worker("feeds", apply, { connection }).on("failed", (job, error) => console.error(`${job?.id} failed: ${error}`));
