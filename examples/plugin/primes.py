"""Calls the library of primes.c, which is in the working directory."""

import ctypes

print("the script starts", flush=True)
library = ctypes.CDLL("./libprimes.so")
library.count_primes.argtypes = [ctypes.c_long]
library.count_primes.restype = ctypes.c_long
print(library.count_primes(1_000_000), "primes")
