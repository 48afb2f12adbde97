"""Prints a history for `git fast-import`: 2,000 text files of 10 kB, each of which is half rewritten 17 times."""

import random
import sys

FILES, VERSIONS, FILES_PER_COMMIT, HALF = 2000, 18, 20, 2500
random.seed(1)
write = sys.stdout.buffer.write

# fast-import makes each blob a delta of the one before. So a file's versions come newest first, as in a real pack.
for file in range(FILES):
    halves = [random.randbytes(HALF).hex("\n", 40) for _ in range(2)]
    for version in range(VERSIONS):
        halves[version % 2] = random.randbytes(HALF).hex("\n", 40)
        text = "\n".join(halves).encode()
        write(b"blob\nmark :%d\ndata %d\n%s\n" % (1 + file * VERSIONS + version, len(text), text))

for version in range(VERSIONS):
    for first in range(0, FILES, FILES_PER_COMMIT):
        write(b"commit refs/heads/main\ncommitter Test <test@example.com> %d +0000\ndata 0\n" % (version * FILES + first))
        for file in range(first, first + FILES_PER_COMMIT):
            write(b"M 644 :%d %d/%d.txt\n" % ((file + 1) * VERSIONS - version, file // FILES_PER_COMMIT, file))
