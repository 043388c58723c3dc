"""Writes COUNT small files below the new folder FOLDER, 100 to a folder, as a build cache does."""

import os
import sys

folder, count = sys.argv[1], int(sys.argv[2])
for number in range(count):
    if number % 100 == 0:
        os.makedirs(parent := f"{folder}/{number // 100:03}")
    fd = os.open(f"{parent}/{number}.json", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    os.write(fd, b"%09d\n" % number * 50)
    os.close(fd)
