"""How long and how large a request may be, on every port."""

REQUEST_SECONDS = 10  # From its first byte to its last.
ANSWER_SECONDS = 180  # To make the answer, and for the caller to read it.
IDLE_SECONDS = 120  # Above the 60 to 90 s of proxies and HTTP clients, so that they close a connection first.
MAX_HEAD_BYTES = 64 * 1024  # With the lines between chunks, and the trailers.
MAX_BODY_PIECES = 8192  # Each costs as much to parse as a small request.
