// Opens what `tenfold view` writes in headless Chromium, and uses it as a person would.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const ROOT = fileURLToPath(new URL("../../../..", import.meta.url));
const FIXTURES = "crates/tenfold/tests/fixtures";
const program = process.env.TENFOLD ?? join(ROOT, "target/debug/tenfold");
const folder = mkdtempSync(join(tmpdir(), "tenfold-"));
let browser;

before(async () => {
  const found = execFileSync("sh", ["-c", 'command -v "${CHROMIUM:-chromium}"']);
  const unwanted = ["gpu", "quic", "background-networking", "component-update", "sync"];
  // No name resolves, so the browser can reach nothing.
  const args = [
    ...unwanted.map((it) => `--disable-${it}`),
    "--host-resolver-rules=MAP * ~NOTFOUND",
  ];
  browser = await chromium.launch({ executablePath: `${found}`.trim(), args });
});

after(async () => {
  await browser?.close();
  rmSync(folder, { recursive: true });
});

/** Gives `use` the page of a model, which must raise no error and ask for nothing. */
async function view(flags, use) {
  const file = join(folder, "page.html");
  execFileSync(program, ["view", ...flags, "-o", file], { cwd: ROOT, stdio: "pipe" });
  const page = await browser.newPage({ offline: true, viewport: { width: 1280, height: 900 } });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => faults.push(message.text()));
  await page.goto(pathToFileURL(file).href);
  page.on("request", (request) => faults.push(request.url()));
  try {
    await use(page);
  } finally {
    await page.close();
    assert.deepEqual(faults, []);
  }
}

/** A GraphDef of float nodes, each a name, an op and its inputs. */
function graph(name, nodes) {
  const text = nodes.map(([name, op, ...inputs]) => {
    const fields = inputs.map((input) => `input: ${JSON.stringify(input)}`).join(" ");
    const type = `attr { key: "${op === "Placeholder" ? "dtype" : "T"}" value { type: DT_FLOAT } }`;
    return `node { name: ${JSON.stringify(name)} op: "${op}" ${fields} ${type} }`;
  });
  writeFileSync(join(folder, name), text.join("\n"));
  return join(folder, name);
}

const details = (page) => page.locator("#details").textContent();
const titles = (page, kind) => page.locator(`.box.${kind} > .title`).allTextContents();
const press = (page, name) => page.locator("header").getByRole("button", { name }).click();

async function find(page, text) {
  await page.fill("#search", text);
  await page.press("#search", "Enter");
}

async function expandAll(page) {
  while (await page.isEnabled("#expand")) {
    await press(page, "Expand");
    await page.waitForSelector("#expand:not([aria-busy])");
  }
}

test("scopes open and close, and a node shows its shapes and attributes", () =>
  view(["examples/digits/saved_model"], async (page) => {
    assert.match(await details(page), /parameters8,746/);
    while (await page.isEnabled("#collapse")) await press(page, "Collapse");
    assert.ok(!(await titles(page, "node")).includes("Conv2D"));
    await page.locator(".box.scope").first().click();
    assert.equal(await page.locator(".box.open").count(), 1);
    await page.locator(".box.open > .head").click({ position: { x: 15, y: 10 } });
    assert.equal(await page.locator(".box.open").count(), 0);

    await find(page, "tf.conv2d");
    assert.deepEqual(await titles(page, "selected"), ["Conv2D"]);
    assert.match(await details(page), /Outputs0float32 \[1, \d+, \d+, \d+\].*strides\[1, /);
    const { x, y } = await page.locator(".selected").boundingBox();
    await page.mouse.move(20, 200);
    await page.mouse.down();
    await page.mouse.move(120, 250);
    await page.mouse.up();
    const moved = await page.locator(".selected").boundingBox();
    assert.deepEqual([moved.x - x, moved.y - y].map(Math.round), [100, 50]);
  }));

test("the selection follows a node through the stages", () =>
  view(["examples/digits/saved_model", "--shape", "image=7x28x28x1"], async (page) => {
    await page.fill("#search", "tf.ReadVariableOp");
    assert.match(await details(page), /^\d+ nodes/);
    await press(page, "Optimised");
    assert.match(await details(page), /^No node/);
    await find(page, "tf.Conv2D");
    await press(page, "StableHLO");
    assert.match(await details(page), /^stablehlo\.convolution.*float32 \[7, 28, 28, 1\]/);
  }));

test("a node that is in no cluster says why", () =>
  view([`${FIXTURES}/text/tables`, "--signature", "look_up"], async (page) => {
    assert.match(await page.textContent("#legend"), /left out/);
    await find(page, "LookupTableFind");
    assert.match(await details(page), /In no cluster: it uses a resource that lives on the host/);
  }));

test("unsupported ops are shown", () =>
  view(["examples/op_library/model.pbtxt"], async (page) => {
    assert.match(await details(page), /Unsupported opstf\.MyFold/);
    await find(page, "MySwish");
    assert.match(await details(page), /In no cluster: it is not supported/);
  }));

test("a loop holds its body and branches, and has edges back", () =>
  view([`${FIXTURES}/control_flow`], async (page) => {
    assert.ok((await titles(page, "open")).includes("− while"));
    for (const stage of ["As saved", "Optimised", "StableHLO"]) {
      await press(page, stage);
      await expandAll(page);
      assert.ok((await titles(page, "open")).includes("− body"), stage);
      assert.ok((await page.locator(".edge.back").count()) >= 2, stage);
    }
  }));

test("a profile gives nodes their times, and a timeline that leads to them", () =>
  view([`${FIXTURES}/signatures.tflite`, "--signature", "scale", "--profile"], async (page) => {
    assert.match(await page.textContent("#caption"), /^One call: .*s in \d+ step/);
    await page.click("#steps");
    assert.match(await details(page), /^tfl\.mul.*Timeloop.*\d [µm]s/);
  }));

test("a fused node names the others of its kernel", () =>
  view(["examples/digits/saved_model", "--profile"], async (page) => {
    await find(page, "tf.Relu");
    assert.match(await details(page), /Timeconv.*Fused with.*Conv2D/);
  }));

test("markup in a name is text", () => {
  const names = [
    "</script><script>console.log(1)</script>",
    "<!--<script>",
    "<img src=x onerror=a>",
  ];
  const nodes = names.map((name, index) => [name, "Neg", names[index - 1] ?? "<b>x"]);
  return view([graph("<i>.pbtxt", [["<b>x", "Placeholder"], ...nodes])], async (page) => {
    assert.equal(await page.textContent("h1"), "<i>");
    for (const name of names) {
      await find(page, name);
      assert.equal(await page.textContent("#details .name"), name);
      assert.equal(await page.textContent(".selected > title"), name);
      assert.equal(await page.locator("img, b, i, script:not(body > *)").count(), 0);
    }
  });
});

test("of 10,000 nodes without scopes, few are drawn and any is found", () => {
  const nodes = [["n0", "Placeholder"]];
  for (let at = 1; at <= 10_000; at++) nodes.push([`n${at}`, "AddV2", `n${at - 1}`, `n${at >> 1}`]);
  return view([graph("large.pbtxt", nodes)], async (page) => {
    await find(page, "n7654");
    assert.equal(await page.textContent(".selected > title"), "n7654");
    assert.ok((await page.locator(".box").count()) < 200);
    await expandAll(page);
    assert.ok((await page.locator(".box").count()) <= 1500);
  });
});
