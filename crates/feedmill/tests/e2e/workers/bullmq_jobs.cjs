// Queues each line of the file JOBS for the example worker, and exits once all of them have run.
const { readFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { Queue } = require("bullmq");
const Redis = require("ioredis");

require(`${process.env.EXAMPLES}/node/bullmq_worker.cjs`);

async function run() {
  const queue = new Queue("feeds", { connection: new Redis(process.env.REDIS_URL) });
  const lines = readFileSync(process.env.JOBS, "utf8").trim().split("\n");
  await queue.addBulk(lines.map((line) => ({ name: "changes", data: JSON.parse(line) })));
  while ((await queue.getJobCountByTypes("completed", "failed")) < lines.length) await sleep(50);
  process.exit((await queue.getFailedCount()) === 0 ? 0 : 1);
}

run();
