// A headline test from start to end, with made-up readers. See headlines.md.
const { SERVE_URL = "http://127.0.0.1:9465", UI_URL = "http://127.0.0.1:9466" } = process.env;
const { ADBANDIT_HTTP_TOKEN, ADBANDIT_ADMIN_TOKEN } = process.env;

async function call(method, url, token, body) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(url, { method, headers, body: body && JSON.stringify(body) });
  if (!response.ok) throw new Error(`${method} ${url} gave ${response.status}: ${await response.text()}`);
  return response.json();
}
const serve = (path, body) => call("POST", `${SERVE_URL}/v1/${path}`, ADBANDIT_HTTP_TOKEN, body);
const campaignUrl = (article) => `${UI_URL}/v1/campaigns/${encodeURIComponent(article)}`;

// What the CMS needs.

function startTest(article, headlines, seconds) {
  const ends = new Date(Date.now() + 1000 * seconds).toISOString();
  const definition = { ads: headlines, ends, after_end: "leader", keep_days: 7 };
  return call("PUT", campaignUrl(article), ADBANDIT_ADMIN_TOKEN, definition);
}

async function chooseHeadline(article, reader) {
  const { choices } = await serve("decisions", { campaign: article, key: reader, record: true });
  return choices[0];
}

const sendClick = (article, impressionId) =>
  serve("events", { clicks: [{ campaign: article, impression_id: impressionId }] });

const readResult = (article) => call("GET", `${campaignUrl(article)}/result`, ADBANDIT_ADMIN_TOKEN);

// The made-up readers.

const CLICK_RATES = {
  "Council approves the 2027 budget": 0.05,
  "What the new budget means for your street": 0.2,
  "Budget: five things to know": 0.08,
};
const article = `article-${Date.now()}`;
const sleep = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));

await startTest(article, Object.keys(CLICK_RATES), Number(process.argv[2] ?? 20));
let result;
let readers = 0;
do {
  const visits = Array.from({ length: 100 }, async () => {
    const choice = await chooseHeadline(article, `reader-${readers++}`);
    if (choice && Math.random() < CLICK_RATES[choice.ad]) await sendClick(article, choice.impression_id);
  });
  await Promise.all([...visits, sleep(0.5)]);
  result = await readResult(article);
} while (!result.ended);

await sleep(5);
console.log((await readResult(article)).summary);
console.log(`From now on, every reader sees: ${(await chooseHeadline(article, "one-more")).ad}`);
