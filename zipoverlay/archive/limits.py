"""What one zip may ask of us. Each limit is many times what the largest real packages need."""

MAX_ENTRIES = 500_000
MAX_DIRECTORY_BYTES = 64 << 20
MAX_INFLATED_BYTES = 16 << 30
MAX_PATH_BYTES = 4095
MAX_DEPTH = 256

# One short record can imply hundreds of directories, each with a table and a path of its own, so
# the size of the central directory does not bound what they cost.
MAX_FOLDERS = 100_000
MAX_FOLDER_PATH_BYTES = 16 << 20

# An lzma or xz payload chooses its own dictionary size, and any is granted. A dictionary
# fills no further than the content is long, so bounding the content bounds the memory.
MAX_LZMA_BYTES = 128 << 20

# Linux's own limits.
MAX_NAME_BYTES = 255
MAX_LINK_BYTES = 4095
