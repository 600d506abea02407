"""Every RPC against an empty call, and every file command against the size of its input.

Each has a small input and a large one.
"""

from benchmarks.interfaces.calls import print_calls
from benchmarks.interfaces.commands import print_commands
from benchmarks.workload import data_folder

if __name__ == "__main__":
    data = data_folder(__doc__)
    print_calls(data)
    print_commands(data)
