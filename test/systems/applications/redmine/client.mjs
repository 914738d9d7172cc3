// Uses Redmine's REST API in rounds; see ../Rounds.pm.  Arguments: the address, an API key, and
// "exact" to parse replies with the recipe for 64-bit IDs, or "plain" to use JSON.parse.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { parseExactly } from "./exact-json.js";

const [address, apiKey, parser] = process.argv.slice(2);
const parse = parser === "exact" ? parseExactly : JSON.parse;

async function send(method, path, body, type = "application/json") {
  const headers = { "X-Redmine-API-Key": apiKey, "Content-Type": type };
  const response = await fetch(`${address}/${path}`, { method, headers, body });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path.replace(/\d+/g, "N")} gave ${response.status} ${text.slice(0, 200)}`);
  return text;
}

const get = async (path) => parse(await send("GET", path));
const put = (path, kind, fields) => send("PUT", path, JSON.stringify({ [kind]: fields }));
const post = async (path, kind, fields) => parse(await send("POST", path, JSON.stringify({ [kind]: fields })))[kind];

async function setUpProject(name) {
  const mail = `${name}@example.org`;
  const user = await post("users.json", "user", { login: name, firstname: "A", lastname: "B", mail });
  const group = await post("groups.json", "group", { name, user_ids: [user.id] });
  const project = await post("projects.json", "project", { name, identifier: name });
  const path = `projects/${project.id}`;
  const { roles } = await get("roles.json");

  await post(`${path}/memberships.json`, "membership", { user_id: group.id, role_ids: [roles[0].id] });
  await post(`${path}/versions.json`, "version", { name });
  await post(`${path}/issue_categories.json`, "issue_category", { name, assigned_to_id: user.id });
  await send("POST", `${path}/news.json`, JSON.stringify({ news: { title: name, description: name } }));
  await put(`${path}/wiki/Start.json`, "wiki_page", { text: name });
  await put(`${path}/wiki/Start.json`, "wiki_page", { text: `${name} again` });
  assert.equal((await get(`${path}/wiki/Start/1.json`)).wiki_page.text, name);

  const [version] = (await get(`${path}/versions.json`)).versions;
  const [category] = (await get(`${path}/issue_categories.json`)).issue_categories;
  return { user, project, version, category };
}

async function round() {
  const name = `n${randomUUID().slice(0, 8)}`;
  const { user, project, version, category } = await setUpProject(name);
  const [reviewer] = (await get("custom_fields.json")).custom_fields;
  const { upload } = parse(await send("POST", "uploads.json?filename=a.txt", name, "application/octet-stream"));
  const addIssue = (fields) => post("issues.json", "issue", { project_id: project.id, subject: name, ...fields });

  const parent = await addIssue({});
  const other = await addIssue({});
  const { id } = await addIssue({
    parent_issue_id: parent.id,
    category_id: category.id,
    fixed_version_id: version.id,
    watcher_user_ids: [user.id],
    custom_fields: [{ id: reviewer.id, value: String(user.id) }],
    uploads: [{ token: upload.token }],
  });
  await put(`issues/${id}.json`, "issue", { notes: name });
  await post(`issues/${id}/relations.json`, "relation", { issue_to_id: other.id, relation_type: "blocks" });
  await post("time_entries.json", "time_entry", { issue_id: id, hours: 2, activity_id: await activity() });

  const { issue } = await get(`issues/${id}.json?include=attachments,journals,relations,watchers`);
  assert.deepEqual(
    [issue.id, issue.parent.id, issue.assigned_to.id, issue.fixed_version.id, issue.relations[0].issue_to_id],
    [id, parent.id, user.id, version.id, other.id],
  );
  assert.deepEqual(
    [
      issue.watchers.some((watcher) => watcher.id === user.id),
      issue.custom_fields[0].value,
      issue.journals[0].notes,
      issue.spent_hours,
    ],
    [true, String(user.id), name, 2],
  );
  assert.equal(await send("GET", `attachments/download/${issue.attachments[0].id}.json`), name);

  const { issues } = await get(`issues.json?parent_id=${parent.id}&assigned_to_id=${user.id}`);
  assert.deepEqual(
    issues.map((found) => found.id),
    [id],
  );
  assert.match(await send("GET", `issues/${parent.id}`), new RegExp(`href="/issues/${id}"`));
  await send("DELETE", `issues/${other.id}.json`);
  return id;
}

async function activity() {
  return (await get("enumerations/time_entry_activities.json")).time_entry_activities[0].id;
}

for (;;) {
  console.log(
    await round().then(
      (id) => `ok ${id}`,
      (error) => `failed ${error.message.replaceAll("\n", " ")}`,
    ),
  );
}
