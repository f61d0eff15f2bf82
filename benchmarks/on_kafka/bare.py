"""The limits that each client sets: only reading, and only relaying. Both use the worker's client settings."""

import gc
import json
import sys
import time
from contextlib import closing

from adbandit._kafka import Connection, connect


def read(client: str, servers: str, impressions: str, clicks: str, total: str) -> None:
    with closing(connect(Connection(bootstrap_servers=servers, client=client))) as cluster:
        partitions = [p for topic in cluster.describe([impressions, clicks]).values() for p in topic.partitions]
        reader = cluster.reader(dict.fromkeys(partitions, 0))
    reader.poll(0)  # Assigns the partitions. What it returns is made up for below.
    consumer, began = reader._consumer, time.process_time()
    left = int(total) - sum(map(reader.position, partitions))
    while left > 0:
        if client == "confluent":
            values = [message.value() for message in consumer.consume(5_000, 0.1) if not message.error()]
        else:
            values = [record.value for records in consumer.poll(500).values() for record in records]
        left -= len(values)
    print(json.dumps({"cpu": time.process_time() - began}))
    reader.close()


def relay(client: str, servers: str, first: str, middle: str, last: str) -> None:
    """Passes each record over the worker's three hops, and does nothing else."""
    cluster = connect(Connection(bootstrap_servers=servers, client=client))
    partitions = [p for topic in cluster.describe([first, middle]).values() for p in topic.partitions]
    reader, writer = cluster.reader(cluster.end_offsets(partitions)), cluster.writer()
    print("ready", flush=True)
    while True:
        for batch in reader.poll(0.5):
            for value in batch.values:
                writer.send(middle if batch.partition.topic == first else last, value, b"key")
            if batch.partition.topic == first:
                writer.flush()


if __name__ == "__main__":
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    {"read": read, "relay": relay}[sys.argv[1]](*sys.argv[2:])
