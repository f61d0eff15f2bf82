// node show-ad.mjs CAMPAIGN VISITOR [ELIGIBLE_AD ...]
import { randomUUID } from "node:crypto";
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";
import kafkajs from "kafkajs";

const [campaign, visitor, ...eligible] = process.argv.slice(2);
const { env } = process;

await OpenFeature.setProviderAndWait(
  new OFREPProvider({
    baseUrl: env.OFREP_URL ?? "http://127.0.0.1:9465",
    headers: [["Authorization", `Bearer ${env.OFREP_TOKEN ?? "none"}`]],
  }),
);

// This provider puts the flag key into the URL as it is. With ofrep-core 2.2.1 or newer, pass the name unencoded.
const context = { targetingKey: visitor, ...(eligible.length ? { eligible } : {}) };
const choice = await OpenFeature.getClient().getStringDetails(encodeURIComponent(campaign), "house ad", context);
console.log(choice.value);
if (choice.errorCode) console.error(choice.errorCode, choice.errorMessage);

// Otherwise it is the default, which is not counted.
if (choice.reason === "SPLIT") {
  const kafka = new kafkajs.Kafka({ brokers: (env.KAFKA ?? "localhost:9092").split(",") });
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  const send = (topic, event) => producer.send({ topic, messages: [{ value: JSON.stringify(event) }] });
  await producer.connect();
  const click = { impression_id: randomUUID(), campaign };
  await send(env.IMPRESSIONS_TOPIC ?? "impressions", { ...click, ad: choice.value, ...choice.flagMetadata, eligible });
  // Later, if the visitor clicks:
  await send(env.CLICKS_TOPIC ?? "clicks", click);
  await producer.disconnect();
}
