/* The example to trace. `fib N` prints a Fibonacci number; `fib 27` makes 635,621 calls. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) long fib(int n)
{
	if (n < 2)
		return n;

	long sum = fib(n - 1) + fib(n - 2);

	/* Keeps an optimiser from turning one of the two calls into a loop. */
	__asm__ volatile("" : "+r"(sum));
	return sum;
}

int main(int argc, char **argv)
{
	int n = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 20;

	printf("fib(%d) = %ld\n", n, fib(n));
	return 0;
}
