// Writes a request as code. A key that was typed never appears in it.

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const mapValues = (object, change) => Object.entries(object).map(([key, v]) => change(key, v));
const keyHeader = (server) =>
  server.needsKey ? ' -H "Authorization: Bearer $CANVASS_API_KEY"' : "";

function curl({ body }, server) {
  return (
    `curl -sS ${shellQuoted(server.url)}${keyHeader(server)} \\\n` +
    `  -H 'Content-Type: application/json' --data-binary ${shellQuoted(body)}`
  );
}

function python({ state, fields }, server) {
  // JSON is Python too, but for the null that stands for no description.
  const rest = JSON.stringify(fields, null, 4).slice(1).replace(/: null(,?)$/gm, ": None$1");
  const literal = JSON.stringify(state.json ?? state.text);
  const key = server.needsKey ? ', "Authorization": "Bearer " + os.environ["CANVASS_API_KEY"]' : "";
  return `import json
${server.needsKey ? "import os\n" : ""}import urllib.request

body = {
    "state": ${state.json ? `json.loads(${literal})` : literal},${rest}
headers = {"Content-Type": "application/json"${key}}
request = urllib.request.Request(${JSON.stringify(server.url)}, json.dumps(body).encode(), headers)
with urllib.request.urlopen(request) as reply:
    print(json.dumps(json.load(reply), indent=2))`;
}

function protoQuestion(id, { type, instructions, criteria, ...selection }) {
  const content = (text) => (text ? { text } : undefined);
  const question = { id, instructions: content(instructions) };
  const meanings = { if_yes: content(criteria?.true), if_no: content(criteria?.false) };
  if (type === "noul") return { ...question, yes_no: meanings };
  if (type === "score") return { ...question, score: { levels: criteria.map(content) } };
  const options = mapValues(criteria, (name, text) => ({ name, description: content(text) }));
  if (type === "multi") return { ...question, multi: { labels: options, ...selection } };
  return { ...question, choice: { options } };
}

function grpcurl({ state, fields }, server) {
  const message = { model: fields.model, state };
  if (fields.questions) message.questions = mapValues(fields.questions, protoQuestion);
  if (fields.x_options) {
    const asEnum = (name, value) => [name, `${name}_${value}`.toUpperCase()];
    message.options = Object.fromEntries(mapValues(fields.x_options, asEnum));
  }
  if (fields.x_set) message.options = { ...message.options, set: fields.x_set };
  const { protocol, hostname } = new URL(server.url);
  return (
    `grpcurl${protocol === "http:" ? " -plaintext" : ""}${keyHeader(server)} ` +
    `-d ${shellQuoted(JSON.stringify(message, null, 2))} \\\n` +
    `  "\${CANVASS_SERVER:-${hostname}:50051}" canvass.v1.Canvass/Answer`
  );
}

// Each takes what readRequest() gives, and {url, needsKey}.
export const LANGUAGES = { curl, Python: python, grpcurl, JSON: ({ body }) => body };
