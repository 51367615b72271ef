/* Prints the Fibonacci number of each number that it reads, so that a test sets the pace. */
#include <stdio.h>
#include <stdlib.h>

#include "traced.h"

TRACED long fib(long n)
{
	long value = n < 2 ? n : fib(n - 1) + fib(n - 2);

	__asm__ volatile("" : "+r"(value));
	return value;
}

int main(void)
{
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		printf("%ld\n", fib(strtol(line, NULL, 10)));
		fflush(stdout);
	}
	return 0;
}
