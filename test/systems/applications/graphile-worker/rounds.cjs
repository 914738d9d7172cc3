// Runs a worker and gives it jobs in rounds; see ../Rounds.pm.  The argument names the package.
// Each process has a task of its own, and each round a queue of its own.
const assert = require("node:assert/strict");
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const { Logger, run } = require(process.argv[2]);
const { Pool } = require("pg");

const pgPool = new Pool();
const task = `send_${randomUUID()}`;

function report(error) {
  console.log(`failed ${String(error.message ?? error).replaceAll("\n", " ")}`);
}

// The first attempt fails, so that the job is updated as well as inserted and deleted.
async function send({ emailId }, { job, query }) {
  if (job.attempts === 1) throw new Error("try again");
  await query("UPDATE emails SET job_id = $1 WHERE id = $2", [job.id, emailId]);
}

async function round(runner) {
  const [email] = (await pgPool.query("INSERT INTO emails DEFAULT VALUES RETURNING id")).rows;
  const failure = once(runner.events, "job:complete");
  const job = await runner.addJob(task, { emailId: email.id }, { queueName: randomUUID() });
  await failure;

  const success = once(runner.events, "job:complete");
  await pgPool.query("SELECT FROM graphile_worker.reschedule_jobs($1, now())", [[job.id]]);
  await success;

  const [sent] = (await pgPool.query("SELECT job_id FROM emails WHERE id = $1", [email.id])).rows;
  assert.equal(String(sent.job_id), job.id);
  return email.id;
}

async function main() {
  const logger = new Logger(() => () => {});
  const runner = await run({ pgPool, logger, pollInterval: 50, taskList: { [task]: send } });

  runner.events.on("worker:getJob:error", ({ error }) => report(error));
  for (;;) await round(runner).then((id) => console.log(`ok ${id}`), report);
}

main();
