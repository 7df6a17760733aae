// Prints the events of the topics that it is given, or else of Stock.changed, until it is interrupted.
const amqp = require('amqplib');

async function main(topics) {
  const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://localhost');
  const channel = await connection.createChannel();

  const { queue } = await channel.assertQueue('shop.stock', { durable: true, arguments: { 'x-queue-type': 'quorum' } });
  await channel.assertExchange('mats.~events', 'direct', { durable: true });
  for (const topic of topics) {
    await channel.bindQueue(queue, 'mats.~events', topic);
  }
  await channel.consume(queue, (m) => {
    console.log(m.fields.routingKey, JSON.parse(m.content), m.properties.messageId);
    channel.ack(m);
  });

  console.log('subscribed');
}

main(process.argv.length > 2 ? process.argv.slice(2) : ['Stock.changed']);
