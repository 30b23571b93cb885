// node-resque takes the jobs, and hands each one's arguments to the example's Ruby class.
const { spawn } = require("node:child_process");
const { createInterface } = require("node:readline");
const { Worker } = require("node-resque");

const loop = "$stdout.sync = true; $stdin.each_line { |args| FeedChangesJob.perform(*JSON.parse(args)); puts }";
const ruby = spawn("ruby", ["-r", `${__dirname}/boot.rb`, "-e", loop], { stdio: ["pipe", "pipe", "inherit"] });
ruby.on("exit", () => process.exit(1));
const done = createInterface({ input: ruby.stdout })[Symbol.asyncIterator]();

const perform = async (...args) => {
  ruby.stdin.write(`${JSON.stringify(args)}\n`);
  await done.next();
};
const connection = { host: "127.0.0.1", port: new URL(process.env.REDIS_URL).port };
const worker = new Worker({ connection, queues: ["*"], timeout: 50 }, { FeedChangesJob: { perform } });
worker.on("failure", (queue, job, failure) => console.error("Error:", failure));
worker.connect().then(() => worker.start());
