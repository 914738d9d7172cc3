// Usage: node cycle.js TOOL STEP...
// Runs the steps with TOOL/steps.js, and prints a line of JSON for each.
const [tool, ...names] = process.argv.slice(2);
const steps = await import(`./${tool}/steps.js`);

// "readPage" takes the cursor of the page before, and returns the next 20 IDs and their cursor.
async function page() {
  const all = [];
  for (let next = await steps.readPage(); next.ids.length > 0 && all.length < 1000; ) {
    all.push(...next.ids);
    next = await steps.readPage(next.cursor ?? next.ids.at(-1));
  }
  return all;
}

for (const name of names) {
  const result = await (name === "page" ? page() : steps[name]());
  console.log(JSON.stringify(result ?? null));
}
await steps.close();
