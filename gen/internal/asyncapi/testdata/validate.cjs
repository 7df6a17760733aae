// Reads [{document, samples: [{schema, body}]}] from stdin. For each entry it
// prints what the official parser says of the document, and what is wrong with
// each sample by the schema at that path among the messages.
const { Parser } = require("@asyncapi/parser");
const Ajv = require("ajv");
const addFormats = require("ajv-formats");

async function check({ document, samples }) {
  const parsed = await new Parser().parse(JSON.stringify(document));
  const problems = parsed.diagnostics
    .filter((d) => d.severity <= 1) // errors and warnings
    .map((d) => `${d.code} at ${d.path.join("/")}: ${d.message}`);

  const ajv = new Ajv({ strict: false, logger: false, allErrors: true });
  addFormats(ajv);
  ajv.addSchema(document, "document");
  const verdicts = (samples ?? []).map(({ schema, body }) => {
    const valid = ajv.getSchema(`document#/components/messages/${schema}`);
    return valid(body) ? "" : ajv.errorsText(valid.errors, { dataVar: "" });
  });
  return { problems, verdicts, operations: parsed.document?.operations().length ?? 0 };
}

Promise.all(JSON.parse(require("fs").readFileSync(0, "utf8")).map(check)).then((results) => console.log(JSON.stringify(results)));
