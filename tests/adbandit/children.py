"""A program for test_children.py, whose children send clicks and never close the client."""

import json
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from adbandit import Client

client = Client(wait_seconds=0, **json.loads(os.environ["CLIENT_SETTINGS"]))


def click(name):
    client.click("summer", name)


def click_in_a_thread(name):
    with ThreadPoolExecutor(1) as threads:
        threads.submit(click, name).result()


def click_and_wait(name, clicked):
    click(name)
    clicked.set()
    signal.pause()


def main(method):
    context = multiprocessing.get_context(method)
    process = context.Process(target=click, args=["process"])
    process.start()

    clicked = context.Event()
    terminated = context.Process(target=click_and_wait, args=["terminated", clicked])
    terminated.start()
    clicked.wait()
    terminated.terminate()

    with context.Pool(2) as pool:  # Leaving the block terminates the workers.
        pool.map(click, ["pool-1", "pool-2", "pool-3"])
    with context.Pool(1) as pool:
        pool.map(click_in_a_thread, ["thread"])
    with ProcessPoolExecutor(1, context) as executor:
        executor.submit(click, "executor").result()

    process.join()
    terminated.join()
    assert (process.exitcode, terminated.exitcode) == (0, -signal.SIGTERM)


if __name__ == "__main__":
    main(sys.argv[1])
