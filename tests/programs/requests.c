/*
 * A server without a network. For each line of input `COUNT NOISE SLEEP` it serves COUNT requests,
 * each of which sleeps for SLEEP milliseconds and is followed by NOISE calls outside any request.
 * It then prints the numbers of those that took SLOW_MS or more.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "traced.h"

#define SLOW_MS 50

static volatile long tally;

TRACED void compare(void)
{
	tally++;
}

TRACED void look_up(long sleep_ms)
{
	compare();
	if (sleep_ms)
		usleep(sleep_ms * 1000);
	compare();
	tally++;
}

TRACED void respond(void)
{
	tally++;
}

TRACED void handle(long number, long sleep_ms)
{
	look_up(sleep_ms);
	respond();
	tally += number;
}

TRACED void tidy(long calls)
{
	while (calls--)
		compare();
	tally++;
}

static inline __attribute__((always_inline)) long now_us(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

TRACED void serve(void)
{
	long number = 0;

	for (char line[64], *rest; (rest = fgets(line, sizeof(line), stdin));) {
		long count = strtol(rest, &rest, 10), noise = strtol(rest, &rest, 10);
		long sleep_ms = strtol(rest, &rest, 10);

		for (; count > 0; count--) {
			long start = now_us();

			handle(++number, sleep_ms);
			if (now_us() - start >= SLOW_MS * 1000L - 1)
				printf("%ld ", number);
			tidy(noise);
		}
		puts("");
		fflush(stdout);
	}
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	serve();
	return 0;
}
